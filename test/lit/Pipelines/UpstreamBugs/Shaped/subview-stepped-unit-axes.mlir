// `SubViewOp::getDroppedDims` fails if steps change the strides of axes of one entry.

// RUN: topos-run %s --input=3x2x1x1xi32=1,2,3,4,5,6 --input=index=1 --numerics=exact --check \
// RUN:   | FileCheck %s
// CHECK: 3x1xi32=2,4,6{{$}}

!column = memref<3x1xi32, strided<[2, ?], offset: 1>>

func.func @main(%x: memref<3x2x1x1xi32>, %step: index) -> memref<3x1xi32> {
  %column = memref.subview %x[0, 1, 0, 0] [3, 1, 1, 1] [1, %step, %step, %step]
      : memref<3x2x1x1xi32> to !column
  %y = memref.alloc() : memref<3x1xi32>
  memref.copy %column, %y : !column to memref<3x1xi32>
  return %y : memref<3x1xi32>
}
