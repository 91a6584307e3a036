// RUN: topos-opt %s -split-input-file -verify-diagnostics --topos-inline-calls | FileCheck %s --check-prefixes=CHECK,FLAT
// RUN: topos-opt %s -split-input-file -verify-diagnostics --topos-inline-calls=keep-checkpoints | FileCheck %s --check-prefixes=CHECK,KEPT

// CHECK-LABEL: func.func @main(
// CHECK-NEXT:    arith.negf
// CHECK-NEXT:    arith.negf
// KEPT-NEXT:     scf.execute_region -> f32 no_inline
// CHECK-NEXT:    arith.negf
// FLAT-NOT:      scf.
// CHECK:         call @external(
func.func @main(%x: f32) -> f32 {
  %a = call @twice(%x) : (f32) -> f32
  %b = call @negate(%a) {topos.checkpoint} : (f32) -> f32
  %y = call @external(%b) : (f32) -> f32
  return %y : f32
}

func.func private @twice(%x: f32) -> f32 {
  %a = call @negate(%x) : (f32) -> f32
  %y = call @negate(%a) : (f32) -> f32
  return %y : f32
}

func.func private @negate(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

func.func private @external(f32) -> f32

// -----

func.func @ping() {
  call @pong() : () -> ()
  return
}

func.func private @pong() {
  // expected-error @below {{recursion is not supported: @ping is called while it runs}}
  call @ping() : () -> ()
  return
}
