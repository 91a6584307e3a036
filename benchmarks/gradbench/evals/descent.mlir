// The point where a function of two parameters is least, by gradient descent
// from (x0, y0). This is `argmin` of descent.py, which fills in the names.

func.func private @argmin_${f}_${mode}(%x0: f64, %y0: f64, %p: f64, %q: f64) -> (f64, f64) {
  %small = arith.constant 1.0e-5 : f64
  %two = arith.constant 2.0 : f64
  %none = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %patience = arith.constant 10 : i32
  %f0 = func.call @${f}(%x0, %y0, %p, %q) : (f64, f64, f64, f64) -> f64
  %g0:2 = func.call @${f}_${mode}(%x0, %y0, %p, %q) : (f64, f64, f64, f64) -> (f64, f64)

  %end:7 = scf.while (%x = %x0, %y = %y0, %f = %f0, %dx = %g0#0, %dy = %g0#1,
                      %rate = %small, %streak = %none)
      : (f64, f64, f64, f64, f64, f64, i32) -> (f64, f64, f64, f64, f64, f64, i32) {
    %slope = func.call @length(%dx, %dy) : (f64, f64) -> f64
    %stride = arith.mulf %rate, %slope : f64
    %least = arith.minimumf %slope, %stride : f64
    %goes_on = arith.cmpf ogt, %least, %small : f64
    scf.condition(%goes_on) %x, %y, %f, %dx, %dy, %rate, %streak
        : f64, f64, f64, f64, f64, f64, i32
  } do {
  ^bb0(%x: f64, %y: f64, %f: f64, %dx: f64, %dy: f64, %rate: f64, %streak: i32):
    %step_x = arith.mulf %rate, %dx : f64
    %step_y = arith.mulf %rate, %dy : f64
    %x1 = arith.subf %x, %step_x : f64
    %y1 = arith.subf %y, %step_y : f64
    %f1 = func.call @${f}(%x1, %y1, %p, %q) : (f64, f64, f64, f64) -> f64
    %better = arith.cmpf olt, %f1, %f : f64
    %next:7 = scf.if %better -> (f64, f64, f64, f64, f64, f64, i32) {
      %g:2 = func.call @${f}_${mode}(%x1, %y1, %p, %q) : (f64, f64, f64, f64) -> (f64, f64)
      %longer = arith.addi %streak, %one : i32
      %speeds_up = arith.cmpi eq, %longer, %patience : i32
      %doubled = arith.mulf %rate, %two : f64
      %rate1 = arith.select %speeds_up, %doubled, %rate : f64
      %streak1 = arith.remui %longer, %patience : i32
      scf.yield %x1, %y1, %f1, %g#0, %g#1, %rate1, %streak1 : f64, f64, f64, f64, f64, f64, i32
    } else {
      %halved = arith.divf %rate, %two : f64
      scf.yield %x, %y, %f, %dx, %dy, %halved, %none : f64, f64, f64, f64, f64, f64, i32
    }
    scf.yield %next#0, %next#1, %next#2, %next#3, %next#4, %next#5, %next#6
        : f64, f64, f64, f64, f64, f64, i32
  }
  return %end#0, %end#1 : f64, f64
}
