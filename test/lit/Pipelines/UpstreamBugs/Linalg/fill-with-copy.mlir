// FoldFillWithCopy makes an invalid fill where the copy converts.

// RUN: topos-run %s --input=i8=-3 --numerics=exact --check | FileCheck %s
// CHECK: 2xi32=-3,-3{{$}}

func.func @main(%x: i8) -> tensor<2xi32> {
  %bytes = tensor.empty() : tensor<2xi8>
  %words = tensor.empty() : tensor<2xi32>
  %0 = linalg.fill ins(%x : i8) outs(%bytes : tensor<2xi8>) -> tensor<2xi8>
  %1 = linalg.copy ins(%0 : tensor<2xi8>) outs(%words : tensor<2xi32>) -> tensor<2xi32>
  return %1 : tensor<2xi32>
}
