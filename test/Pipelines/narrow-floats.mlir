// LLVM cannot select every bf16 op that its own optimizer makes, so it never sees that type.
// RUN: topos-opt %s --topos-to-llvm='target=x86_64 cpu=x86-64-v4' | mlir-translate --mlir-to-llvmir \
// RUN:   | FileCheck %s --check-prefix=LLVM --implicit-check-not=bfloat
// LLVM: fcmp une <16 x float>
func.func @is_nonzero(%x: tensor<13xbf16>) -> tensor<13xi1> {
  %0 = topos.convert %x : tensor<13xbf16> -> tensor<13xi1>
  return %0 : tensor<13xi1>
}

// Each input is just beside a tie, which rounding to f32 first would turn into one.
// RUN: topos-run %s --entry=round_once --input=3xf64=1.0039062500001,1.0117187499999,-1e300 \
// RUN:   | FileCheck %s
// CHECK: 3xf64=1.0078125,1.0078125,-inf
func.func @round_once(%x: tensor<3xf64>) -> tensor<3xf64> {
  %0 = arith.truncf %x : tensor<3xf64> to tensor<3xbf16>
  %1 = arith.extf %0 : tensor<3xbf16> to tensor<3xf64>
  return %1 : tensor<3xf64>
}
