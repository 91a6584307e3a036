// The lowering of vector.fma rounds the product on a CPU without the instruction. Here that would
// lose the 1 of 4097 * 4097 = 16785409.

// RUN: topos-run %s --input=f32=4097 --input=f32=-16785408 --numerics=exact --check \
// RUN:   | FileCheck %s
// RUN: topos-opt %s --topos-to-llvm | FileCheck %s --check-prefix=LLVM
// CHECK: f32=1{{$}}
// LLVM: llvm.intr.fma(

func.func @main(%x: f32, %y: f32) -> f32 {
  %xs = vector.broadcast %x : f32 to vector<4xf32>
  %ys = vector.broadcast %y : f32 to vector<4xf32>
  %0 = vector.fma %xs, %xs, %ys : vector<4xf32>
  %1 = vector.extract %0[0] : f32 from vector<4xf32>
  return %1 : f32
}
