// A buffer whose size is known only at run time is freed at the end.

// RUN: topos-opt %s --topos-release-buffers | FileCheck %s

func.func @example(%x: memref<?xf32>, %n: index) {
  %temporary = memref.alloc(%n) : memref<?xf32>
  memref.copy %x, %temporary : memref<?xf32> to memref<?xf32>
  return
}

// CHECK:      func.func @example(%arg0: memref<?xf32>, %arg1: index) {
// CHECK-NEXT:   %true = arith.constant true
// CHECK-NEXT:   %alloc = memref.alloc(%arg1) : memref<?xf32>
// CHECK-NEXT:   memref.copy %arg0, %alloc : memref<?xf32> to memref<?xf32>
// CHECK-NEXT:   scf.if %true {
// CHECK-NEXT:     memref.dealloc %alloc : memref<?xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   return
// CHECK-NEXT: }
