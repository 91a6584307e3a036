// RUN: topos-opt %s -verify-diagnostics --topos-autodiff='func=f wrt=0 mode=vjp'

!rows = !topos.selection<2x2>

// A selection that a loop makes is made again, but a carried one cannot be.
func.func @f(%x: tensor<2xf32>, %a: !rows, %b: !rows, %n: index) -> tensor<2xf32> {
  // expected-error @below {{a value of type '!topos.selection<2x2>' would have to be saved in a tensor}}
  // expected-note @below {{a derivative rule reads this value}}
  %y:2 = scf.for %i = %n to %n step %n iter_args(%h = %x, %s = %a) -> (tensor<2xf32>, !rows) {
    %next = topos.gather %h, %s : tensor<2xf32>, !rows -> tensor<2xf32>
    scf.yield %next, %b : tensor<2xf32>, !rows
  }
  return %y#0 : tensor<2xf32>
}
