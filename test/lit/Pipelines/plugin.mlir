// The stock mlir-opt differentiates and lowers with our plugin.

// DEFINE: %{opt} = mlir-opt %s --load-dialect-plugin=%plugin
// RUN: %{opt} --pass-pipeline='builtin.module(topos-autodiff{func=in_linalg}, topos-autodiff{func=in_topos})' -o %t
// RUN: FileCheck %s < %t
// RUN: topos-run %t --entry=in_linalg_grad --input=2xf32=1,2 --input=2xf32=3,4 | FileCheck %s --check-prefix=LINALG
// RUN: topos-run %t --entry=in_topos_grad --input=2xf32=1,2 | FileCheck %s --check-prefix=TOPOS

// RUN: %{opt} --load-pass-plugin=%plugin --pass-pipeline='builtin.module(topos-to-llvm{numerics=exact})' | FileCheck %s --check-prefix=LLVM
// LLVM-DAG: @in_linalg.program
// LLVM-DAG: @in_topos.program

// RUN: not mlir-opt %s 2>&1 | FileCheck %s --check-prefix=WITHOUT
// WITHOUT: Dialect `topos' not found

// CHECK-LABEL: func.func @in_linalg_grad
// CHECK-NOT:     topos.
// CHECK:         return
// LINALG:      f32=11
// LINALG-NEXT: 2xf32=3,4
// LINALG-NEXT: 2xf32=1,2
func.func @in_linalg(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %dot = linalg.dot ins(%a, %b : tensor<2xf32>, tensor<2xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %dot : tensor<f32>
}

// CHECK-LABEL: func.func @in_topos_grad
// CHECK:         topos.broadcast
// TOPOS:      f32=5
// TOPOS-NEXT: 2xf32=2,4
func.func @in_topos(%x: tensor<2xf32>) -> tensor<f32> {
  %squares = topos.mul %x, %x : tensor<2xf32>
  %sum = topos.sum %squares : tensor<2xf32> -> tensor<f32>
  return %sum : tensor<f32>
}
