// With AVX-512, LLVM drops a truncation before a masked store of one lane, and writes too many
// bytes.

// RUN: topos-opt %s --topos-to-affine='target=x86_64 cpu=x86-64-v4' \
// RUN:   | FileCheck %s --implicit-check-not=vector.maskedstore
// CHECK: vector.store
// CHECK: memref.store

func.func @main(%x: tensor<17xi32>) -> tensor<17xi8> {
  %0 = arith.trunci %x : tensor<17xi32> to tensor<17xi8>
  return %0 : tensor<17xi8>
}
