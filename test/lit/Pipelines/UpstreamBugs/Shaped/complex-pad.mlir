// The decomposition of a pad crashes if the padding is a complex constant.

// RUN: topos-run %s --input=f32=3 --input=index=0 | FileCheck %s
// CHECK: f32=2

func.func @main(%x: f32, %i: index) -> f32 {
  %z = complex.create %x, %x : complex<f32>
  %zs = tensor.splat %z : tensor<2xcomplex<f32>>
  %padded = tensor.pad %zs low[1] high[0] {
  ^bb0(%unused: index):
    %padding = complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>
    tensor.yield %padding : complex<f32>
  } : tensor<2xcomplex<f32>> to tensor<3xcomplex<f32>>
  %entry = tensor.extract %padded[%i] : tensor<3xcomplex<f32>>
  %y = complex.im %entry : complex<f32>
  return %y : f32
}
