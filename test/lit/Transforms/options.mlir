// RUN: topos-opt %s --topos-autodiff=func=loss | FileCheck %s --check-prefix=PARAMETERS
// RUN: topos-opt %s --topos-autodiff=func=plain | FileCheck %s --check-prefix=FLOATS
// RUN: topos-opt %s --topos-autodiff='func=loss wrt=1,0 output=1' | FileCheck %s --check-prefix=CHOSEN
// RUN: topos-opt %s --topos-autodiff='func=plain mode=vjp wrt=2' | FileCheck %s --check-prefix=VJP
// RUN: topos-opt %s --topos-autodiff='func=plain mode=jvp wrt=2' | FileCheck %s --check-prefix=JVP
// RUN: topos-opt %s --topos-autodiff='func=encoded mode=vjp' | FileCheck %s --check-prefix=ENCODED
// RUN: topos-opt %s --topos-autodiff=func=normed | FileCheck %s --check-prefix=FROZEN

// PARAMETERS:      func.func @loss_grad(%arg0: f32 {topos.parameter = "w"}, %arg1: f64)
// PARAMETERS-SAME:   -> (f32, f64, f32) {
// CHOSEN:          func.func @loss_grad({{.*}}) -> (f32, f64, f64, f32 {topos.unreached}) {
func.func @loss(%w: f32 {topos.parameter = "w"}, %x: f64) -> (f32, f64) {
  return %w, %x : f32, f64
}

// FROZEN: func.func @normed_grad({{.*}}) -> (f32, f64, f32) {
func.func @normed(%w: f32 {topos.parameter = "w"},
                  %mean: f64 {topos.frozen, topos.parameter = "mean"}) -> (f32, f64) {
  return %w, %mean : f32, f64
}

// The expanded request gives way to the promised name.
// FLOATS: func.func @plain_grad(%arg0: f32, %arg1: i32, %arg2: f64) -> (f32, i32, f64, f32, f64 {topos.unreached})
// FLOATS: call @plain_grad_0(
// VJP:    func.func @plain_vjp(%arg0: f32, %arg1: i32, %arg2: f64, %arg3: f32, %arg4: f64) -> (f32, i32, f64, f64) {
// JVP:    func.func @plain_jvp(%arg0: f32, %arg1: i32, %arg2: f64, %arg3: f64) -> (f32, i32, f64, f32 {topos.unreached}, f64) {
func.func @plain(%a: f32, %n: i32, %b: f64) -> (f32, i32, f64) {
  return %a, %n, %b : f32, i32, f64
}

func.func @request(%a: f32, %n: i32, %b: f64) {
  %r:4 = topos.grad @plain(%a, %n, %b) wrt [0] : (f32, i32, f64) -> (f32, i32, f64, f32)
  return
}

// ENCODED: func.func @encoded_vjp(%arg0: tensor<2xf32, "tiled">, %arg1: tensor<2xf32>)
// ENCODED-SAME: -> (tensor<2xf32, "tiled">, tensor<2xf32>)
func.func @encoded(%x: tensor<2xf32, "tiled">) -> tensor<2xf32, "tiled"> {
  %y = arith.mulf %x, %x : tensor<2xf32, "tiled">
  return %y : tensor<2xf32, "tiled">
}

func.func @integers(%n: i32) -> i32 {
  return %n : i32
}

// DEFINE: %{refused} = 2>&1 | FileCheck %s --check-prefix
// RUN: not topos-opt %s --topos-autodiff=func=missing %{refused}=MISSING
// MISSING: error: there is no function named 'missing'
// RUN: not topos-opt %s --topos-autodiff='func=loss mode=both' %{refused}=MODE
// MODE: error: unknown mode 'both'; expected grad, vjp, jvp or split
// RUN: not topos-opt %s --topos-autodiff=wrt=0 %{refused}=ALONE
// ALONE: error: the options wrt, output and mode need func=NAME
// RUN: not topos-opt %s --topos-autodiff='func=loss mode=vjp output=1' %{refused}=NO-OUTPUT
// NO-OUTPUT: error: output applies only to mode=grad
// RUN: not topos-opt %s --topos-autodiff='func=loss wrt=2' %{refused}=RANGE
// RANGE: error: cannot differentiate @loss with respect to argument 2: it has 2 argument(s)
// RUN: not topos-opt %s --topos-autodiff='func=loss wrt=0,0' %{refused}=TWICE
// TWICE: argument 0: it is listed twice
// RUN: not topos-opt %s --topos-autodiff='func=plain wrt=1' %{refused}=INTEGER
// INTEGER: argument 1: type 'i32' cannot carry a derivative
// RUN: not topos-opt %s --topos-autodiff='func=loss output=-1' %{refused}=OUTPUT
// OUTPUT: error: cannot take the gradient of result -1 of @loss: it has 2 result(s)
// RUN: not topos-opt %s --topos-autodiff=func=encoded %{refused}=MANY
// MANY: it must hold one float, but has type 'tensor<2xf32, "tiled">'
// RUN: not topos-opt %s --topos-autodiff=func=integers %{refused}=NONE
// NONE: error: @integers has no floating argument to differentiate with respect to
// RUN: not topos-opt %s --topos-autodiff=func=loss --topos-autodiff=func=loss %{refused}=TAKEN
// TAKEN: error: cannot add @loss_grad: the name is taken
