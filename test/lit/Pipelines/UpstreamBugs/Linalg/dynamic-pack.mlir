// The decomposition of linalg.pack crashes on a dynamic extent without a padding value.

// RUN: topos-run %s --input=6xi32=1,2,3,4,5,6 --input=index=3 --numerics=exact --check \
// RUN:   | FileCheck %s
// CHECK: 3x2xi32=1,2,3,4,5,6{{$}}

func.func @main(%x: tensor<?xi32>, %tiles: index) -> tensor<?x2xi32> {
  %empty = tensor.empty(%tiles) : tensor<?x2xi32>
  %0 = linalg.pack %x inner_dims_pos = [0] inner_tiles = [2] into %empty
      : tensor<?xi32> -> tensor<?x2xi32>
  return %0 : tensor<?x2xi32>
}
