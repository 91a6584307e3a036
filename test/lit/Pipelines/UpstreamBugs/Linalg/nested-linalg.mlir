// CSE merges the linalg.index of a nested op with the outer one. Bufferization takes a body to run
// once, and so adds each sum onto the last.

// RUN: topos-run %s --input=3xi64=0 --numerics=exact --check | FileCheck %s
// CHECK: 3xi64=0,3,6{{$}}

#same = affine_map<(i) -> (i)>
func.func @main(%x: tensor<3xindex>) -> tensor<3xindex> {
  %c0 = arith.constant 0 : index
  %empty = tensor.empty() : tensor<index>
  %zero = linalg.fill ins(%c0 : index) outs(%empty : tensor<index>) -> tensor<index>
  %0 = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel"]}
      outs(%x : tensor<3xindex>) {
  ^bb0(%old: index):
    %i = linalg.index 0 : index
    %sum = linalg.generic {indexing_maps = [#same, affine_map<(j) -> ()>],
                           iterator_types = ["reduction"]}
        ins(%x : tensor<3xindex>) outs(%zero : tensor<index>) {
    ^bb0(%term: index, %total: index):
      %j = linalg.index 0 : index
      %product = arith.muli %i, %j : index
      %next = arith.addi %total, %product : index
      linalg.yield %next : index
    } -> tensor<index>
    %value = tensor.extract %sum[] : tensor<index>
    linalg.yield %value : index
  } -> tensor<3xindex>
  return %0 : tensor<3xindex>
}
