// Upstream's analyses of aliases do not follow memref.transpose. A buffer that
// is read only through one looked dead, and the next took its place.

// RUN: topos-run %s --input=f32=1 --input=f32=2 | FileCheck %s
// CHECK: f32=3

func.func @f(%x: f32, %y: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %first = memref.alloc() : memref<2x2xf32>
  memref.store %x, %first[%c0, %c0] : memref<2x2xf32>
  %view = memref.transpose %first (i, j) -> (j, i)
      : memref<2x2xf32> to memref<2x2xf32, strided<[1, 2]>>
  %second = memref.alloc() : memref<2x2xf32>
  memref.store %y, %second[%c0, %c0] : memref<2x2xf32>
  %a = memref.load %view[%c0, %c0] : memref<2x2xf32, strided<[1, 2]>>
  %b = memref.load %second[%c0, %c0] : memref<2x2xf32>
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
