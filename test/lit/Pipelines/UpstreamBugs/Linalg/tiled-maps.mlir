// Linalg's tiling and vectorization are wrong for maps with floordiv, mod or a negative stride.

// RUN: topos-run %s --input=2x3xf32=1,2,3,4,5,6 --numerics=exact --check | FileCheck %s
// CHECK: 6xf32=3,2,1,6,5,4{{$}}

func.func @odd_maps(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %empty = tensor.empty() : tensor<6xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i floordiv 3, 2 - i mod 3)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%x : tensor<2x3xf32>) outs(%empty : tensor<6xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<6xf32>
  return %0 : tensor<6xf32>
}
