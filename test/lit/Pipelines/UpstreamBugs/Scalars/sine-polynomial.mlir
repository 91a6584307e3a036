// The polynomials for sin and cos have no bound on their error.

// RUN: topos-run %s --input=f32=1e9 | FileCheck %s
// CHECK: f32=0.54584{{[0-9]*}}{{$}}

func.func @main(%x: f32) -> f32 {
  %0 = math.sin %x : f32
  return %0 : f32
}
