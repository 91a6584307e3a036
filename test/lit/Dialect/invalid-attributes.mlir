// RUN: topos-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{unknown attribute "topos.paramter"}}
func.func private @f(tensor<f32> {topos.paramter = "w"})

// -----

// expected-error @+1 {{"topos.parameter" belongs on a function argument}}
func.func private @f() -> (tensor<f32> {topos.parameter = "w"})

// -----

// expected-error @+1 {{"topos.in_place" belongs on a function result}}
func.func private @f(tensor<f32> {topos.in_place = 0})

// -----

// expected-error @+1 {{"topos.checkpoint" belongs on a call, an scf.for or an scf.while}}
func.func private @f() attributes {topos.checkpoint}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{topos.checkpoint on a loop takes no value, or "log"}}
  scf.for %i = %n to %n step %n {
  } {topos.checkpoint = "cube"}
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{"topos.custom_vjp" belongs on a function}}
  %0 = topos.neg %x {topos.custom_vjp = @f} : tensor<f32>
  return
}

// -----

// expected-error @+1 {{"topos.unreached" takes no value}}
func.func private @f() -> (tensor<f32> {topos.unreached = false})

// -----

// expected-error @+1 {{topos.parameter of argument 0 must be a non-empty string}}
func.func private @f(tensor<f32> {topos.parameter})

// -----

// expected-error @+1 {{topos.extents of argument 0 must be a list with a string for each axis of 'tensor<?x3xf32>'}}
func.func private @f(tensor<?x3xf32> {topos.extents = ["b"]})

// -----

// expected-error @+1 {{topos.extents of argument 1 must be a list with a string for each axis}}
func.func private @f(tensor<*xf32> {topos.extents = ["b", ""]}, tensor<?xf32> {topos.extents = [1]})

// -----

// expected-error @+1 {{"topos.extents" belongs on a function argument}}
func.func private @f() -> (tensor<?xf32> {topos.extents = ["b"]})

// -----

// expected-error @+1 {{"topos.frozen" belongs on a parameter}}
func.func private @f(tensor<f32> {topos.frozen})

// -----

// expected-error @+1 {{argument 0 cannot be both a parameter and state}}
func.func private @f(tensor<f32> {topos.parameter = "w", topos.state = "w"})

// -----

// expected-error @+1 {{two parts of the state are named "m"}}
func.func private @f(f32 {topos.state = "m"}, f32 {topos.state = "m"})

// -----

// expected-error @+1 {{two parameters are named "w"}}
func.func private @f(tensor<f32> {topos.parameter = "w"}, tensor<f32> {topos.parameter = "w"})

// -----

// expected-error @+1 {{topos.in_place of result 0 must be the position of one of the 1 arguments}}
func.func private @f(tensor<f32>) -> (tensor<f32> {topos.in_place = -1})

// -----

// expected-error @+1 {{result 0 cannot be written over argument 0: 'tensor<3xf32>' and 'tensor<2xf32>' differ}}
func.func private @f(tensor<2xf32>) -> (tensor<3xf32> {topos.in_place = 0})

// -----

// expected-error @+1 {{two results are written over argument 0}}
func.func private @f(tensor<f32>)
    -> (tensor<f32> {topos.in_place = 0}, tensor<f32> {topos.in_place = 0})

// -----

// expected-error @+1 {{topos.custom_vjp must name a function}}
func.func private @f() attributes {topos.custom_vjp = "rule"}

// -----

// expected-error @+1 {{topos.custom_vjp names @rule, which is not a function}}
func.func private @f() attributes {topos.custom_vjp = @rule}

// -----

// expected-error @+1 {{the rule @rule must take the arguments, results and seeds, and return a cotangent per floating argument: '(f32, i32, f64, f64) -> f32'}}
func.func private @f(f32, i32) -> f64 attributes {topos.custom_vjp = @rule}
func.func private @rule(f32, i32, f64) -> f32
