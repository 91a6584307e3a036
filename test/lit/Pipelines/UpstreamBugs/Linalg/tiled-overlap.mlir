// Linalg's tiling lets threads race on an output whose windows overlap, and elementwise fusion
// drops what such an output held.

// RUN: topos-run %s --input=3x3xf32=1 --numerics=exact --check | FileCheck %s
// CHECK: 7xf32=1,1,2,1,2,1,1{{$}}

func.func @main(%windows: tensor<3x3xf32>) -> tensor<7xf32> {
  %zeros = arith.constant dense<0.0> : tensor<7xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i * 2 + k)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%windows : tensor<3x3xf32>) outs(%zeros : tensor<7xf32>) {
  ^bb0(%term: f32, %total: f32):
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  } -> tensor<7xf32>
  return %0 : tensor<7xf32>
}
