// RUN: topos-opt %s --convert-topos-to-linalg --split-input-file --verify-diagnostics

func.func @unranked(%x: tensor<*xf32>) {
  // expected-error @+1 {{needs known ranks to be lowered; run --topos-infer-shapes first}}
  %0 = topos.neg %x : tensor<*xf32>
  return
}

// -----

func.func private @f(f32) -> f32

func.func @request(%x: f32) {
  // expected-error @+1 {{must be expanded by --topos-autodiff first}}
  %0:2 = topos.grad @f(%x) wrt [0] : (f32) -> (f32, f32)
  return
}

// -----

func.func @signedness_matters_elsewhere(%x: tensor<2xui8>) {
  %0 = topos.detach %x : tensor<2xui8>
  // expected-error @+1 {{must be lowered first: it uses 'tensor<2xui8>', which this pass changes}}
  %1 = bufferization.to_buffer %0 : tensor<2xui8> to memref<2xui8>
  return
}
