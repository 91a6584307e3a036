// Upstream multiplies this stride by that of a row, and gets -2^63, which stands
// for a dynamic stride. Lowering then crashed for want of its operand.

// RUN: topos-run %s --entry=f --input=2x2xf32=1,2,3,4 | FileCheck %s
// RUN: topos-run %s --entry=twice --input=2x2xf32=1,2,3,4 | FileCheck %s
// CHECK: f32=4

func.func @f(%x: memref<2x2xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %huge = arith.constant 4611686018427387904 : index
  %row = memref.subview %x[1, 0] [1, 2] [%huge, 1]
      : memref<2x2xf32> to memref<1x2xf32, strided<[?, 1], offset: 2>>
  %y = memref.load %row[%c0, %c1] : memref<1x2xf32, strided<[?, 1], offset: 2>>
  return %y : f32
}

// Neither stride is huge by itself.
func.func @twice(%x: memref<2x2xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %large = arith.constant 2147483648 : index
  %row = memref.subview %x[1, 0] [1, 2] [%large, 1]
      : memref<2x2xf32> to memref<1x2xf32, strided<[?, 1], offset: 2>>
  %again = memref.subview %row[0, 0] [1, 2] [%large, 1]
      : memref<1x2xf32, strided<[?, 1], offset: 2>>
      to memref<1x2xf32, strided<[?, 1], offset: 2>>
  %y = memref.load %again[%c0, %c1] : memref<1x2xf32, strided<[?, 1], offset: 2>>
  return %y : f32
}
