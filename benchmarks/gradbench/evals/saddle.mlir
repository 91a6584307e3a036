// The program of saddle.py, which fills in the modes.

func.func private @payoff(%x: f64, %y: f64, %u: f64, %v: f64) -> f64 {
  %first = func.call @squared_length(%x, %y) : (f64, f64) -> f64
  %second = func.call @squared_length(%u, %v) : (f64, f64) -> f64
  %payoff = arith.subf %first, %second : f64
  return %payoff : f64
}

// What the second player minimizes, given the point (x, y) of the first.
func.func private @loss(%u: f64, %v: f64, %x: f64, %y: f64) -> f64 {
  %payoff = func.call @payoff(%x, %y, %u, %v) : (f64, f64, f64, f64) -> f64
  %loss = arith.negf %payoff : f64
  return %loss : f64
}

// The largest payoff at (x, y), for a search that starts at (u0, v0).
func.func private @worst(%x: f64, %y: f64, %u0: f64, %v0: f64) -> f64 {
  %u, %v = func.call @argmin_loss_${inner}(%u0, %v0, %x, %y) : (f64, f64, f64, f64) -> (f64, f64)
  %payoff = func.call @payoff(%x, %y, %u, %v) : (f64, f64, f64, f64) -> f64
  return %payoff : f64
}

func.func @main(%x0: f64, %y0: f64) -> (f64, f64, f64, f64) {
  %x, %y = func.call @argmin_worst_${outer}(%x0, %y0, %x0, %y0) : (f64, f64, f64, f64) -> (f64, f64)
  %u, %v = func.call @argmin_loss_${outer}(%x0, %y0, %x, %y) : (f64, f64, f64, f64) -> (f64, f64)
  return %x, %y, %u, %v : f64, f64, f64, f64
}
