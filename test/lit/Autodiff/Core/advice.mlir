// RUN: topos-opt %s -split-input-file -verify-diagnostics -allow-unregistered-dialect --topos-autodiff='func=f mode=vjp'

// A refusal says what would get past it.

// expected-note @below {{from argument 0}}
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'tosa.exp': it has no derivative rule; lower it first, by --tosa-to-linalg-pipeline}}
  %y = tosa.exp %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  // expected-error @below {{have the compiler that defines it lower it to linalg, arith and scf first, or move it into a function with a 'topos.custom_vjp' rule}}
  %y = "other.op"(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: vector<8xf32>) -> vector<8xf32> {
  // expected-error @below {{or implement topos::DifferentiableOpInterface for it}}
  %y = x86vector.avx.rsqrt %x : vector<8xf32>
  return %y : vector<8xf32>
}

// -----

// The function has no call, so the refusal names none.
// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  // expected-error @below {{cannot differentiate 'other.jump': only the branches of the cf dialect}}
  "other.jump"()[^next] : () -> ()
^next:
  return %x : f32
}

// -----

// expected-error @below {{'other.func' is of a dialect that is not loaded}}
"other.func"() ({}) {sym_name = "f"} : () -> ()

// -----

// expected-error @below {{'memref.global' does not implement FunctionOpInterface}}
memref.global @f : memref<f32>
