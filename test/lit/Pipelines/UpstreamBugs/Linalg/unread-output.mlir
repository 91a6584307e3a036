// Bufferization drops the contents of an output that the body does not read, even where nothing is
// written.

// RUN: topos-run %s --input=4xi32=5,6,7,8 --input=index=2 --numerics=exact --check | FileCheck %s
// CHECK: 4xi32=0,6,1,8{{$}}

func.func @main(%x: tensor<4xi32>, %n: index) -> tensor<4xi32> {
  %space = tensor.empty(%n) : tensor<?xi32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i * 2)>],
                       iterator_types = ["parallel"]}
      ins(%space : tensor<?xi32>) outs(%x : tensor<4xi32>) {
  ^bb0(%unused: i32, %old: i32):
    %i = linalg.index 0 : index
    %number = arith.index_cast %i : index to i32
    linalg.yield %number : i32
  } -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
