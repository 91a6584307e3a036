func.func private @squared_length(%x: f64, %y: f64) -> f64 {
  %xx = arith.mulf %x, %x : f64
  %yy = arith.mulf %y, %y : f64
  %sum = arith.addf %xx, %yy : f64
  return %sum : f64
}

func.func private @length(%x: f64, %y: f64) -> f64 {
  %square = func.call @squared_length(%x, %y) : (f64, f64) -> f64
  %length = math.sqrt %square : f64
  return %length : f64
}
