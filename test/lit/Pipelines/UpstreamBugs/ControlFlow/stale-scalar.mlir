// --affine-scalrep forwards a scalar across a vector store to the same place.

// RUN: topos-run %s --input=f32=1 --input=f32=2 --numerics=exact --check | FileCheck %s
// CHECK: f32=2{{$}}

func.func @main(%old: f32, %new: f32) -> f32 {
  %buffer = memref.alloc() : memref<4xf32>
  affine.store %old, %buffer[1] : memref<4xf32>
  %lanes = vector.broadcast %new : f32 to vector<4xf32>
  affine.vector_store %lanes, %buffer[0] : memref<4xf32>, vector<4xf32>
  %0 = affine.load %buffer[1] : memref<4xf32>
  return %0 : f32
}
