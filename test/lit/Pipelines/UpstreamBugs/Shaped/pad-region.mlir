// The decomposition of tensor.pad runs its region inside the source too, where this reflection
// would reach outside.

// RUN: topos-run %s --input=3xi32=1,2,3 --numerics=exact --check | FileCheck %s
// CHECK: 5xi32=3,2,1,2,3{{$}}

func.func @main(%x: tensor<3xi32>) -> tensor<5xi32> {
  %c2 = arith.constant 2 : index
  %0 = tensor.pad %x low[2] high[0] {
  ^bb0(%i: index):
    %mirrored = arith.subi %c2, %i : index
    %value = tensor.extract %x[%mirrored] : tensor<3xi32>
    tensor.yield %value : i32
  } : tensor<3xi32> to tensor<5xi32>
  return %0 : tensor<5xi32>
}
