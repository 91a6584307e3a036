// The folders of the complex dialect take floats for real numbers, and a conversion runs them.

// RUN: topos-run %s --input=f32=1 --input=f32=1e30 --numerics=exact --check | FileCheck %s
// CHECK: f32=0{{$}}

func.func @main(%small: f32, %large: f32) -> f32 {
  %a = complex.create %small, %small : complex<f32>
  %b = complex.create %large, %large : complex<f32>
  %0 = complex.sub %a, %b : complex<f32>
  %1 = complex.add %0, %b : complex<f32>
  %2 = complex.re %1 : complex<f32>
  return %2 : f32
}
