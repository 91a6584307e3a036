// EraseIdentityLinalgOp takes a copy of a diagonal for a copy of all.

// RUN: topos-run %s --input=2x2xi32=1,2,3,4 --input=2x2xi32=9 --numerics=exact --check \
// RUN:   | FileCheck %s
// CHECK: 2x2xi32=1,9,9,4{{$}}

#diagonal = affine_map<(i) -> (i, i)>
func.func @main(%from: tensor<2x2xi32>, %to: tensor<2x2xi32>) -> tensor<2x2xi32> {
  %0 = linalg.generic {indexing_maps = [#diagonal, #diagonal], iterator_types = ["parallel"]}
      ins(%from : tensor<2x2xi32>) outs(%to : tensor<2x2xi32>) {
  ^bb0(%x: i32, %old: i32):
    linalg.yield %x : i32
  } -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}
