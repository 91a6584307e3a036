// RUN: topos-opt %s --topos-assign-buffers --split-input-file --verify-diagnostics | FileCheck %s

// A kernel reads the caller's buffer where it lies. Its result is checked, copied and freed.
// CHECK: func.func private @kernel(memref<4xf32>, i1 {llvm.zeroext}) -> !llvm.struct<{{.*}}> attributes {llvm.emit_c_interface}
// CHECK-LABEL: func.func @main
// CHECK-NOT: memref.copy
// CHECK: %[[RESULT:.*]] = call @kernel(%arg0, %arg1)
// CHECK: cf.assert
// CHECK: memref.copy
// CHECK: %[[ALLOCATED:.*]] = llvm.extractvalue %[[RESULT]][0]
// CHECK: llvm.call @free(%[[ALLOCATED]])
func.func private @kernel(tensor<4xf32>, i1) -> tensor<2xf32>
func.func @main(%x: tensor<4xf32>, %flag: i1) -> tensor<2xf32> {
  %y = call @kernel(%x, %flag) : (tensor<4xf32>, i1) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// A function of scalars keeps its plain C signature.
// CHECK: func.func private @scalar(f32) -> f32{{$}}
func.func private @scalar(f32) -> f32

// -----

func.func private @unranked() -> tensor<*xf32>
func.func @main() {
  // expected-error @below {{@unranked has no body, so its result 'tensor<*xf32>' needs a rank}}
  %y = call @unranked() : () -> tensor<*xf32>
  return
}
