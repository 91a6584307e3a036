// No pattern lowers this op. The real part is the low half of the bits.

// RUN: topos-run %s --numerics=exact --check --input=i32=1 | FileCheck %s
// CHECK: i32=65536

func.func @main(%x: i32) -> i32 {
  %z = complex.bitcast %x : i32 to complex<f16>
  %re = complex.re %z : complex<f16>
  %im = complex.im %z : complex<f16>
  %swapped = complex.create %im, %re : complex<f16>
  %y = complex.bitcast %swapped : complex<f16> to i32
  return %y : i32
}
