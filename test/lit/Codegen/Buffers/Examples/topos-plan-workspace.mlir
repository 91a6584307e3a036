// The two temporaries are never live together, so they share 64 bytes.

// RUN: topos-opt %s --topos-plan-workspace | FileCheck %s

func.func @example(%x: memref<16xf32>) {
  %first = memref.alloc() : memref<16xf32>
  memref.copy %x, %first : memref<16xf32> to memref<16xf32>
  %second = memref.alloc() : memref<16xf32>
  memref.copy %x, %second : memref<16xf32> to memref<16xf32>
  return
}

// CHECK:      func.func @example(%arg0: memref<16xf32>, %arg1: memref<64xi8> {topos_kernel.workspace}) {
// CHECK-NEXT:   %c0 = arith.constant 0 : index
// CHECK-NEXT:   %view = memref.view %arg1[%c0][] : memref<64xi8> to memref<16xf32>
// CHECK-NEXT:   memref.copy %arg0, %view : memref<16xf32> to memref<16xf32>
// CHECK-NEXT:   %c0_0 = arith.constant 0 : index
// CHECK-NEXT:   %view_1 = memref.view %arg1[%c0_0][] : memref<64xi8> to memref<16xf32>
// CHECK-NEXT:   memref.copy %arg0, %view_1 : memref<16xf32> to memref<16xf32>
// CHECK-NEXT:   return
// CHECK-NEXT: }
