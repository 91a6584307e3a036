// Forward mode transposes a custom rule, which is right only if that is linear.

// RUN: topos-opt %s -split-input-file -verify-diagnostics --topos-autodiff='func=f mode=jvp'
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp'

func.func private @f(%x: f32) -> f32 attributes {topos.custom_vjp = @squared}

func.func private @squared(%x: f32, %y: f32, %g: f32) -> f32 {
  // expected-error @below {{custom rule @squared to be linear in its cotangents, but 'arith.mulf' is not}}
  %0 = arith.mulf %g, %g : f32
  return %0 : f32
}

// -----

func.func private @f(%x: f32) -> f32 attributes {topos.custom_vjp = @positive}

func.func private @positive(%x: f32, %y: f32, %g: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{but 'arith.cmpf' is not}}
  %keeps = arith.cmpf ogt, %g, %zero : f32
  %0 = arith.select %keeps, %g, %zero : f32
  return %0 : f32
}

// -----

// The rule may be any function of the arguments, and may hold a guarded derivative.
func.func private @f(%x: f32) -> f32 attributes {topos.custom_vjp = @linear}

func.func private @root(%x: f32) -> f32 {
  %0 = math.sqrt %x : f32
  return %0 : f32
}

func.func private @linear(%x: f32, %y: f32, %g: f32) -> f32 {
  %root, %slope = topos.vjp @root(%x) wrt [0] seeds(%g) : (f32, f32) -> (f32, f32)
  %0 = arith.divf %slope, %y : f32
  return %0 : f32
}
