// OpWithOffsetSizesAndStridesConstantArgumentFolder, in absorbing a constant offset, may keep the
// wrong unit axis of a rank-reducing slice.

// RUN: topos-run %s --input=1x3x2xi32=1,2,3,4,5,6 --numerics=exact --check | FileCheck %s
// CHECK: 1x3xi32=2,4,6{{$}}

func.func @main(%x: tensor<1x3x2xi32>) -> tensor<1x3xi32> {
  %last = arith.constant 1 : index
  %0 = tensor.extract_slice %x[0, 0, %last] [1, 3, 1] [1, 1, 1]
      : tensor<1x3x2xi32> to tensor<1x3xi32>
  return %0 : tensor<1x3xi32>
}
