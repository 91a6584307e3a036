// RUN: topos-opt %s -split-input-file -allow-unregistered-dialect -verify-diagnostics --topos-autodiff='func=f wrt=0 mode=vjp'
// RUN: topos-opt %s -split-input-file -allow-unregistered-dialect -verify-diagnostics --topos-autodiff='func=f wrt=0 mode=jvp'

// expected-note @below {{it is active because it lies on a path to the output from argument 0}}
func.func @f(%x: f32) -> f32 {
  // expected-note @below {{the path runs through 'math.exp'}}
  %e = math.exp %x : f32
  %y = call @inner(%e) : (f32) -> f32
  return %y : f32
}

func.func @inner(%x: f32) -> f32 {
  // expected-note @below {{the path runs through 'arith.negf'}}
  %n = arith.negf %x : f32
  // expected-error @below {{cannot differentiate 'other.op': it has no derivative rule}}
  %y = "other.op"(%n) : (f32) -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  // expected-error @below {{cannot differentiate 'other.region': it has no derivative rule}}
  %y = "other.region"() ({ "other.yield"(%x) : (f32) -> () }) : () -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  %y = call @again(%x) : (f32) -> f32 // expected-error {{cannot differentiate 'func.call': the callee is recursive}}
  return %y : f32
}

func.func @again(%x: f32) -> f32 {
  %y = call @again(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  %y = call @f(%x) : (f32) -> f32 // expected-error {{cannot differentiate 'func.call': the callee is recursive}}
  return %y : f32
}

// -----

func.func @f(%x: f32) -> f32 {
  // expected-error @below {{recursion is not supported: @f needs its own derivative}}
  %r:2 = topos.grad @f(%x) wrt [0] : (f32) -> (f32, f32)
  return %r#1 : f32
}

// -----

func.func private @external(f32) -> f32

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  // expected-error @below {{the callee has no body, and no 'topos.custom_vjp' rule}}
  %y = call @external(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %mask: i32) -> f32 {
  // expected-error @below {{cannot differentiate 'arith.bitcast': it reinterprets bits that later become a float again}}
  %bits = arith.bitcast %x : f32 to i32
  %rounded = arith.andi %bits, %mask : i32
  %y = arith.bitcast %rounded : i32 to f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{cannot differentiate 'tensor.cast': type 'tensor<*xf32>' cannot carry a derivative}}
  %unranked = tensor.cast %x : tensor<2xf32> to tensor<*xf32>
  %y = tensor.cast %unranked : tensor<*xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  // expected-error @below {{cannot differentiate 'other.box': it has no derivative rule}}
  %box = "other.box"(%x) : (f32) -> !other.box
  %y = "other.unbox"(%box) : (!other.box) -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-note @below {{the path runs through 'linalg.map'}}
  %y = linalg.map ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) (%u: f32, %unused: f32) {
    // expected-error @below {{cannot differentiate 'other.op'}}
    %v = "other.op"(%u) : (f32) -> f32
    linalg.yield %v : f32
  }
  return %y : tensor<2xf32>
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: tensor<2xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  // expected-error @below {{cannot differentiate 'tensor.insert_slice': it has a stride of 0}}
  %y = tensor.insert_slice %x into %zeros[1] [2] [%c0] : tensor<2xf32> into tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{cannot differentiate 'tensor.pad': it pads by a negative amount}}
  %y = tensor.pad %x low[-1] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %n: i128) -> f32 {
  %c1 = arith.constant 1 : i128
  // expected-error @below {{cannot differentiate 'scf.for': its counter has more than 64 bits}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%v = %x) -> f32 : i128 {
    %twice = arith.addf %v, %v : f32
    scf.yield %twice : f32
  }
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: tensor<?xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{an indexing map has a divisor that is not a positive constant}}
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i mod -2)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%x : tensor<?xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%entry: f32, %unused: f32):
    linalg.yield %entry : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-note @+1 {{it is active because}}
func.func @f(%x: tensor<1x1x1xf32>, %n: tensor<1x1x1xi8>) -> tensor<1x1xf32> {
  %zero = arith.constant dense<0.0> : tensor<1x1xf32>
  // expected-error @+1 {{its unsigned cast is not implemented}}
  %0 = linalg.batch_reduce_matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%x, %n : tensor<1x1x1xf32>, tensor<1x1x1xi8>) outs(%zero : tensor<1x1xf32>)
      -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
