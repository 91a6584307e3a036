// RUN: topos-opt %s --topos-autodiff='func=f,f(1),f(1,0),a::g,only' | FileCheck %s
// RUN: topos-opt %s --topos-autodiff='func=f(0),a::g mode=split' | FileCheck %s --check-prefix=SPLIT
// RUN: topos-opt %s --topos-autodiff='func=odd,name(0)' | FileCheck %s --check-prefix=ODD
// RUN: not topos-opt %s --topos-autodiff='func=g' 2>&1 | FileCheck %s --check-prefix=AMBIGUOUS
// RUN: not topos-opt %s --topos-autodiff='func=f(0' 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: not topos-opt %s --topos-autodiff='func=f,' 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: not topos-opt %s --topos-autodiff='func=f,f' 2>&1 | FileCheck %s --check-prefix=TWICE

// CHECK-DAG: func.func @f_grad(%arg0: f32, %arg1: f64) -> (f32, f32, f64
// CHECK-DAG: func.func @f_grad_1(%arg0: f32, %arg1: f64) -> (f32, f64
// CHECK-DAG: func.func @f_grad_1_0(%arg0: f32, %arg1: f64) -> (f32, f64 {topos.unreached}, f32)
// SPLIT: func.func @f_forward_0(
// SPLIT: func.func @f_backward_0(
// SYNTAX: is no list of functions, such as f,g(0),g(1,2)
// TWICE: cannot add @f_grad: the name is taken
func.func @f(%x: f32, %unused: f64) -> f32 {
  return %x : f32
}

// ODD: func.func @"odd,name(0)_grad"(
func.func @"odd,name(0)"(%x: f32) -> f32 {
  return %x : f32
}

// CHECK-LABEL: module @a
// CHECK: func.func @g_grad(
// SPLIT: func.func @g_forward(
// AMBIGUOUS: several nested modules have a 'g'
// AMBIGUOUS: this is a::g
// AMBIGUOUS: this is b::g
module @a {
  func.func @g(%x: f32) -> f32 {
    return %x : f32
  }
}

// CHECK-LABEL: module @b
// CHECK-NOT: @g_grad
// CHECK: func.func @only_grad(
// CHECK-NOT: call
// CHECK: math.cos
module @b {
  func.func @g(%x: f32) -> f32 {
    return %x : f32
  }
  module {
    func.func @only(%x: f32) -> f32 {
      %y = call @g(%x) : (f32) -> f32
      return %y : f32
    }
    func.func @g(%x: f32) -> f32 {
      %y = math.sin %x : f32
      return %y : f32
    }
  }
}
