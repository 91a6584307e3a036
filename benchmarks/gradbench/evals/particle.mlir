// The program of particle.py, which fills in the modes. Gradients and descents
// take a point and two parameters, so some arguments are unused.

// The potential at (x, y) of charges at (10, 10 - w) and (10, 0).
func.func private @potential(%x: f64, %y: f64, %w: f64, %unused: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %ten = arith.constant 10.0 : f64
  %across = arith.subf %x, %ten : f64
  %height = arith.subf %ten, %w : f64
  %up = arith.subf %y, %height : f64
  %first = func.call @length(%across, %up) : (f64, f64) -> f64
  %second = func.call @length(%across, %y) : (f64, f64) -> f64
  %of_first = arith.divf %one, %first : f64
  %of_second = arith.divf %one, %second : f64
  %sum = arith.addf %of_first, %of_second : f64
  return %sum : f64
}

func.func private @advance(%value: f64, %rate: f64, %time: f64) -> f64 {
  %change = arith.mulf %time, %rate : f64
  %later = arith.addf %value, %change : f64
  return %later : f64
}

// The squared distance from the origin at which the particle meets the x axis.
func.func private @miss(%w: f64, %unused0: f64, %unused1: f64, %unused2: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %height = arith.constant 8.0 : f64
  %speed = arith.constant 0.75 : f64
  %dt = arith.constant 0.1 : f64
  %minus_dt = arith.negf %dt : f64

  %last:4 = scf.while (%x = %zero, %y = %height, %vx = %speed, %vy = %zero)
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64) {
    %y1 = func.call @advance(%y, %vy, %dt) : (f64, f64, f64) -> f64
    %stays_above = arith.cmpf ogt, %y1, %zero : f64
    scf.condition(%stays_above) %x, %y, %vx, %vy : f64, f64, f64, f64
  } do {
  ^bb0(%x: f64, %y: f64, %vx: f64, %vy: f64):
    %g:2 = func.call @potential_${inner}(%x, %y, %w, %zero) : (f64, f64, f64, f64) -> (f64, f64)
    %x1 = func.call @advance(%x, %vx, %dt) : (f64, f64, f64) -> f64
    %y1 = func.call @advance(%y, %vy, %dt) : (f64, f64, f64) -> f64
    %vx1 = func.call @advance(%vx, %g#0, %minus_dt) : (f64, f64, f64) -> f64
    %vy1 = func.call @advance(%vy, %g#1, %minus_dt) : (f64, f64, f64) -> f64
    scf.yield %x1, %y1, %vx1, %vy1 : f64, f64, f64, f64
  }

  %fall = arith.negf %last#3 : f64
  %remaining = arith.divf %last#1, %fall : f64
  %crossing = func.call @advance(%last#0, %last#2, %remaining) : (f64, f64, f64) -> f64
  %square = arith.mulf %crossing, %crossing : f64
  return %square : f64
}

func.func @main(%start: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %w, %unused = func.call @argmin_miss_${outer}(%start, %zero, %zero, %zero)
      : (f64, f64, f64, f64) -> (f64, f64)
  return %w : f64
}
