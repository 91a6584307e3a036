// LLVM cannot select every bf16 op that its own optimizer makes, so it never sees that type.
// RUN: topos-opt %s --topos-to-llvm='target=x86_64 cpu=x86-64-v4' | mlir-translate --mlir-to-llvmir \
// RUN:   | FileCheck %s --check-prefix=LLVM --implicit-check-not=bfloat
// LLVM: fcmp une <16 x float>
func.func @is_nonzero(%x: tensor<13xbf16>) -> tensor<13xi1> {
  %0 = topos.convert %x : tensor<13xbf16> -> tensor<13xi1>
  return %0 : tensor<13xi1>
}
