// RUN: topos-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{@missing is not a function}}
  %0:2 = topos.grad @missing(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected 2 arguments, but has 1}}
  %0:2 = topos.grad @g(%x) wrt [0] : (tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<3xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{argument 0 is 'tensor<3xf32>', but should be 'tensor<2xf32>'}}
  %0:2 = topos.grad @g(%x, %n) wrt [0]
      : (tensor<3xf32>, tensor<i32>) -> (tensor<f32>, tensor<3xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{result 0 is 'tensor<f64>', but should be 'tensor<f32>'}}
  %0:2 = topos.grad @g(%x, %n) wrt [0]
      : (tensor<2xf32>, tensor<i32>) -> (tensor<f64>, tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{wrt must list at least one argument}}
  %0 = topos.grad @g(%x, %n) wrt [] : (tensor<2xf32>, tensor<i32>) -> (tensor<f32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{wrt lists argument 2, but @g takes 2}}
  %0:2 = topos.grad @g(%x, %n) wrt [2]
      : (tensor<2xf32>, tensor<i32>) -> (tensor<f32>, tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{wrt lists argument 0 twice}}
  %0:3 = topos.grad @g(%x, %n) wrt [0, 0]
      : (tensor<2xf32>, tensor<i32>) -> (tensor<f32>, tensor<2xf32>, tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{wrt lists argument 1, but 'tensor<i32>' has no derivative}}
  %0:2 = topos.grad @g(%x, %n) wrt [1]
      : (tensor<2xf32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{expected 1 gradient, but has 0}}
  %0 = topos.grad @g(%x, %n) wrt [0] : (tensor<2xf32>, tensor<i32>) -> (tensor<f32>)
  return
}

// -----

func.func private @g(tensor<2xf32>)

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{@g has no result}}
  %0 = topos.grad @g(%x) wrt [0] : (tensor<2xf32>) -> (tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>) -> tensor<2xf32>

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{the first result of @g must hold one float, but is 'tensor<2xf32>'}}
  %0:2 = topos.grad @g(%x) wrt [0] : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>, %seed: tensor<2xf32>) {
  // expected-error @+1 {{seed 0 is 'tensor<2xf32>', but should be 'tensor<f32>'}}
  %0:2 = topos.vjp @g(%x, %n) wrt [0] seeds(%seed)
      : (tensor<2xf32>, tensor<i32>, tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>, %seed: tensor<f32>) {
  // expected-error @+1 {{cotangent 0 is 'tensor<f32>', but should be 'tensor<2xf32>'}}
  %0:2 = topos.vjp @g(%x, %n) wrt [0] seeds(%seed)
      : (tensor<2xf32>, tensor<i32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{expected 1 tangent, but has 0}}
  %0:2 = topos.jvp @g(%x, %n) wrt [0] tangents()
      : (tensor<2xf32>, tensor<i32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func private @g(tensor<2xf32>, tensor<i32>) -> tensor<f32>

func.func @f(%x: tensor<2xf32>, %n: tensor<i32>, %dx: tensor<2xf32>) {
  // expected-error @+1 {{result tangent 0 is 'tensor<2xf32>', but should be 'tensor<f32>'}}
  %0:2 = topos.jvp @g(%x, %n) wrt [0] tangents(%dx)
      : (tensor<2xf32>, tensor<i32>, tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>)
  return
}

// -----

func.func private @g(f32, f32) -> f32

func.func @f(%x: f32) {
  // expected-error @+1 {{argument 0 has no axis to map over}}
  %0 = topos.vmap @g(%x, %x) over [0] : (f32, f32) -> tensor<2xf32>
  return
}

// -----

func.func private @g(f32, f32) -> f32

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{over must list at least one argument, in ascending order}}
  %0 = topos.vmap @g(%x, %x) over [1, 0] : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func private @g(f32, f32) -> f32

func.func @f(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{argument 1 is 'tensor<3xf32>', but should be 'tensor<2xf32>'}}
  %0 = topos.vmap @g(%x, %y) over [0, 1] : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}
