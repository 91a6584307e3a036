// The folder of memref.dim crashes on a subview whose dropped axes its strides do not tell.

// RUN: topos-run %s --input=2x1x3xi32=1,2,3,4,5,6 --input=index=1 --numerics=exact --check \
// RUN:   | FileCheck %s
// CHECK: 1x1xi32=4{{$}}

func.func @main(%x: tensor<2x1x3xi32>, %one: index) -> tensor<?x?xi32> {
  %c1 = arith.constant 1 : index
  %0 = tensor.extract_slice %x[%one, 0, 0] [1, %one, %one] [%c1, 1, -2]
      : tensor<2x1x3xi32> to tensor<?x?xi32>
  return %0 : tensor<?x?xi32>
}
