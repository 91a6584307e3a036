// DEFINE: %{run} = topos-run %s --engine=interpreter --check --check-passes --numerics=exact

// 1 + 2^-24 lies halfway between two floats.
// RUN: %{run} --entry=rounding --input=f64=-0x1.000001p0 | FileCheck %s --check-prefix=ROUNDING
// ROUNDING: 5xf32=-1,-1.0000001,-1,-1,-1.0000001
func.func @rounding(%x: f64) -> tensor<5xf32> {
  %even = arith.truncf %x to_nearest_even : f64 to f32
  %down = arith.truncf %x downward : f64 to f32
  %up = arith.truncf %x upward : f64 to f32
  %zero = arith.truncf %x toward_zero : f64 to f32
  %away = arith.truncf %x to_nearest_away : f64 to f32
  %y = tensor.from_elements %even, %down, %up, %zero, %away : tensor<5xf32>
  return %y : tensor<5xf32>
}

// RUN: %{run} --entry=floats --input=4xf16=nan,-inf,0x1p-24,300 | FileCheck %s --check-prefix=FLOATS
// FLOATS: 4xi1=0,1,0,0
// FLOATS-NEXT: 4xi1=0,0,0,1
// FLOATS-NEXT: 4xi8=0,-128,0,127
// FLOATS-NEXT: 4xf16=nan,1,1,2
func.func @floats(%x: tensor<4xf16>) -> (tensor<4xi1>, tensor<4xi1>, tensor<4xi8>, tensor<4xf16>) {
  %infinite = math.isinf %x : tensor<4xf16>
  %normal = math.isnormal %x : tensor<4xf16>
  %saturated = arith.fptosi %x : tensor<4xf16> to tensor<4xi8>
  %one = arith.constant dense<1.0> : tensor<4xf16>
  %two = arith.constant dense<2.0> : tensor<4xf16>
  %clamped = math.clampf %x to [%one, %two] : tensor<4xf16>
  return %infinite, %normal, %saturated, %clamped
      : tensor<4xi1>, tensor<4xi1>, tensor<4xi8>, tensor<4xf16>
}

// No float holds this odd power.
// RUN: %{run} --entry=powers --input=f32=-1 --input=i64=9007199254740993 --input=i64=-1 \
// RUN:   | FileCheck %s --check-prefix=ODD
// ODD: f32=-1
// ODD-NEXT: i64=-1
// RUN: %{run} --entry=powers --input=f32=1.5 --input=i64=5 --input=i64=3 \
// RUN:   | FileCheck %s --check-prefix=FIFTH
// FIFTH: f32=7.59375
// FIFTH-NEXT: i64=243
func.func @powers(%x: f32, %n: i64, %base: i64) -> (f32, i64) {
  %float = math.fpowi %x, %n : f32, i64
  %integer = math.ipowi %base, %n : i64
  return %float, %integer : f32, i64
}

// In 5 bits, 29 is -3.
// RUN: %{run} --entry=widths --input=i32=29 | FileCheck %s --check-prefix=WIDTHS
// WIDTHS: 6xi32=-6,1,9,-6,-1,4
// WIDTHS-NEXT: i32=29
func.func @widths(%x: i32) -> (tensor<6xi32>, i32) {
  %a = arith.trunci %x : i32 to i5
  %sum, %carry = arith.addui_extended %a, %a : i5, i1
  %low, %high = arith.mului_extended %a, %a : i5
  %carried = arith.extui %carry : i1 to i5
  %sign = arith.shrsi %a, %a : i5
  %ones = math.ctpop %a : i5
  %narrow = tensor.from_elements %sum, %carried, %low, %high, %sign, %ones : tensor<6xi5>
  %y = arith.extsi %narrow : tensor<6xi5> to tensor<6xi32>

  %wide = arith.extsi %x : i32 to i128
  %hundred = arith.constant 100 : i128
  %up = arith.shli %wide, %hundred : i128
  %down = arith.shrui %up, %hundred : i128
  %back = arith.trunci %down : i128 to i32
  return %y, %back : tensor<6xi32>, i32
}

// RUN: %{run} --entry=indices --input=index=-7 | FileCheck %s --check-prefix=INDICES
// INDICES: 7xi64=-4,-3,1,-7,3,-3,2
func.func @indices(%n: index) -> tensor<7xindex> {
  %two = index.constant 2
  %floor = index.floordivs %n, %two
  %ceil = affine.apply affine_map<(n) -> (n ceildiv 2)>(%n)
  %mod = affine.apply affine_map<(n)[m] -> (n mod m)>(%n)[%two]
  %min = affine.min affine_map<(n) -> (n, 3)>(%n)
  %max = affine.max affine_map<(n) -> (n, 3)>(%n)
  %digits:2 = affine.delinearize_index %n into (3) : index, index
  %y = tensor.from_elements %floor, %ceil, %mod, %min, %max, %digits#0, %digits#1 : tensor<7xindex>
  return %y : tensor<7xindex>
}

// (3 + 4i)^2 = -7 + 24i, and (3 + 4i) / (1 + 2i) = 2.2 - 0.4i.
// RUN: %{run} --entry=complex --input=f64=3 --input=f64=4 | FileCheck %s --check-prefix=COMPLEX
// COMPLEX: 5xf64=-7,24,2.2,-0.4,5
func.func @complex(%a: f64, %b: f64) -> tensor<5xf64> {
  %z = complex.create %a, %b : complex<f64>
  %w = complex.constant [1.0, 2.0] : complex<f64>
  %square = complex.mul %z, %z : complex<f64>
  %quotient = complex.div %z, %w : complex<f64>
  %0 = complex.re %square : complex<f64>
  %1 = complex.im %square : complex<f64>
  %2 = complex.re %quotient : complex<f64>
  %3 = complex.im %quotient : complex<f64>
  %4 = complex.abs %z : complex<f64>
  %y = tensor.from_elements %0, %1, %2, %3, %4 : tensor<5xf64>
  return %y : tensor<5xf64>
}

// RUN: %{run} --entry=library --input=f32=3 --input=f64=1 | FileCheck %s --check-prefix=LIBRARY
// LIBRARY: f32=27
// LIBRARY-NEXT: f64=0.8427007929497149
func.func @library(%x: f32, %y: f64) -> (f32, f64) {
  %power = call @powf(%x, %x) : (f32, f32) -> f32
  %error = call @erf(%y) : (f64) -> f64
  return %power, %error : f32, f64
}
func.func private @powf(f32, f32) -> f32
func.func private @erf(f64) -> f64
