// RUN: topos-opt %s --topos-to-affine | FileCheck %s

// A function that frees a buffer of its own still has its temporaries freed.
// CHECK-LABEL: func.func @main(
// CHECK-COUNT-2: memref.alloc(
// CHECK-COUNT-2: memref.dealloc
// CHECK-NOT: memref.dealloc
// CHECK: return
func.func @main(%x: tensor<?xf32>, %sizes: memref<index>, %i: index) -> f32 {
  // Only a size that is not known on entry keeps a buffer out of the workspace.
  %n = memref.load %sizes[] : memref<index>
  %own = memref.alloc(%n) : memref<?xf32>
  %part = tensor.extract_slice %x[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  %e = math.exp %part : tensor<?xf32>
  %v = tensor.extract %e[%i] : tensor<?xf32>
  memref.store %v, %own[%i] : memref<?xf32>
  %y = memref.load %own[%i] : memref<?xf32>
  memref.dealloc %own : memref<?xf32>
  return %y : f32
}
