// The expansion of math.fpowi rounds the power to a float, which may change its parity.

// RUN: topos-run %s --input=f32=-1 --input=index=16777217 --numerics=exact --check | FileCheck %s
// CHECK: f32=-1{{$}}

func.func @main(%x: f32, %n: index) -> f32 {
  %0 = math.fpowi %x, %n : f32, index
  return %0 : f32
}
