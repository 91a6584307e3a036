// The gradient of a function of a point (x, y) and two parameters, in reverse
// and in forward mode. descent.py fills in the names.

func.func private @${f}_r(%x: f64, %y: f64, %p: f64, %q: f64) -> (f64, f64) {
  %value, %dx, %dy = topos.grad @${f}(%x, %y, %p, %q) wrt [0, 1]
      : (f64, f64, f64, f64) -> (f64, f64, f64)
  return %dx, %dy : f64, f64
}

func.func private @${f}_f(%x: f64, %y: f64, %p: f64, %q: f64) -> (f64, f64) {
  %one = arith.constant 1.0 : f64
  %value, %dx = topos.jvp @${f}(%x, %y, %p, %q) wrt [0] tangents(%one)
      : (f64, f64, f64, f64, f64) -> (f64, f64)
  %again, %dy = topos.jvp @${f}(%x, %y, %p, %q) wrt [1] tangents(%one)
      : (f64, f64, f64, f64, f64) -> (f64, f64)
  return %dx, %dy : f64, f64
}
