// A linalg op reifies the extent of a result as the last index that it writes, so bufferization
// allocates too little for a temporary of that shape.

// RUN: topos-opt %s --topos-to-affine | FileCheck %s --check-prefix=SIZE
// SIZE-NOT: memref.alloc(%c1

// RUN: topos-run %s --input=2xi32=7,8 --input=2x3xi32=1,2,3,4,5,6 --check | FileCheck %s
// CHECK: 2x3xi32=2,90,12,20,182,42{{$}}

func.func @main(%column: tensor<2xi32>, %table: tensor<2x?xi32>) -> tensor<2x?xi32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, 1)>],
                       iterator_types = ["parallel"]}
      ins(%column : tensor<2xi32>) outs(%table : tensor<2x?xi32>) {
  ^bb0(%new: i32, %old: i32):
    %both = arith.addi %new, %old : i32
    linalg.yield %both : i32
  } -> tensor<2x?xi32>
  %squares = arith.muli %0, %0 : tensor<2x?xi32>
  %sum = arith.addi %squares, %0 : tensor<2x?xi32>
  return %sum : tensor<2x?xi32>
}
