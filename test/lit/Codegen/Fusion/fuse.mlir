// RUN: topos-opt %s --topos-fuse | FileCheck %s

// CHECK-LABEL: @chain_joins_its_reduction
// CHECK: topos_kernel.nest [8, 16] ordered 1 {
// CHECK: math.exp
// CHECK-NOT: math.exp
// CHECK-NOT: topos_kernel.nest
func.func @chain_joins_its_reduction(%arg0: tensor<8x16xf32>) -> tensor<8xf32> {
  %0 = tensor.empty() : tensor<8x16xf32>
  %1 = topos_kernel.nest [128] {
    %8 = topos_kernel.load %arg0[1] : tensor<8x16xf32>
    %9 = math.exp %8 : f32
    %10 = topos_kernel.store %9, %0[1] : tensor<8x16xf32>
    topos_kernel.yield %10 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  %2 = tensor.empty() : tensor<8x16xf32>
  %3 = topos_kernel.nest [128] {
    %8 = topos_kernel.load %1[1] : tensor<8x16xf32>
    %9 = arith.mulf %8, %8 : f32
    %10 = topos_kernel.store %9, %2[1] : tensor<8x16xf32>
    topos_kernel.yield %10 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  %4 = tensor.empty() : tensor<8x16xf32>
  %5 = topos_kernel.nest [128] {
    %8 = topos_kernel.load %3[1] : tensor<8x16xf32>
    %9 = topos_kernel.load %1[1] : tensor<8x16xf32>
    %10 = arith.addf %8, %9 : f32
    %11 = topos_kernel.store %10, %4[1] : tensor<8x16xf32>
    topos_kernel.yield %11 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  %6 = tensor.empty() : tensor<8xf32>
  %7 = topos_kernel.nest [8, 16] ordered 1 {
    %8 = topos_kernel.load %5[16, 1] : tensor<8x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %9 = topos_kernel.carry %cst : f32
    %10 = arith.addf %9, %8 : f32
    %11 = topos_kernel.reduce %9, %10 : f32
    %12 = topos_kernel.store %11, %6[1, 0] : tensor<8xf32>
    topos_kernel.yield %12 : tensor<8xf32>
  } : tensor<8xf32>
  return %7 : tensor<8xf32>
}

// CHECK-LABEL: @cheap_is_recomputed
// CHECK-COUNT-2: arith.negf
func.func @cheap_is_recomputed(%arg0: tensor<8x16xf32>) -> (tensor<8xf32>, tensor<16xf32>) {
  %0 = tensor.empty() : tensor<8x16xf32>
  %1 = topos_kernel.nest [128] {
    %6 = topos_kernel.load %arg0[1] : tensor<8x16xf32>
    %7 = arith.negf %6 : f32
    %8 = topos_kernel.store %7, %0[1] : tensor<8x16xf32>
    topos_kernel.yield %8 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  %2 = tensor.empty() : tensor<8xf32>
  %3 = topos_kernel.nest [8, 16] ordered 1 {
    %6 = topos_kernel.load %1[16, 1] : tensor<8x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %7 = topos_kernel.carry %cst : f32
    %8 = arith.addf %7, %6 : f32
    %9 = topos_kernel.reduce %7, %8 : f32
    %10 = topos_kernel.store %9, %2[1, 0] : tensor<8xf32>
    topos_kernel.yield %10 : tensor<8xf32>
  } : tensor<8xf32>
  %4 = tensor.empty() : tensor<16xf32>
  %5 = topos_kernel.nest [16, 8] ordered 1 {
    %6 = topos_kernel.load %1[1, 16] : tensor<8x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %7 = topos_kernel.carry %cst : f32
    %8 = arith.addf %7, %6 : f32
    %9 = topos_kernel.reduce %7, %8 : f32
    %10 = topos_kernel.store %9, %4[1, 0] : tensor<16xf32>
    topos_kernel.yield %10 : tensor<16xf32>
  } : tensor<16xf32>
  return %3, %5 : tensor<8xf32>, tensor<16xf32>
}

// CHECK-LABEL: @costly_is_stored
// CHECK: math.erf
// CHECK-NOT: math.erf
func.func @costly_is_stored(%arg0: tensor<8x16xf32>) -> (tensor<8xf32>, tensor<16xf32>) {
  %0 = tensor.empty() : tensor<8x16xf32>
  %1 = topos_kernel.nest [128] {
    %6 = topos_kernel.load %arg0[1] : tensor<8x16xf32>
    %7 = math.erf %6 : f32
    %8 = topos_kernel.store %7, %0[1] : tensor<8x16xf32>
    topos_kernel.yield %8 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  %2 = tensor.empty() : tensor<8xf32>
  %3 = topos_kernel.nest [8, 16] ordered 1 {
    %6 = topos_kernel.load %1[16, 1] : tensor<8x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %7 = topos_kernel.carry %cst : f32
    %8 = arith.addf %7, %6 : f32
    %9 = topos_kernel.reduce %7, %8 : f32
    %10 = topos_kernel.store %9, %2[1, 0] : tensor<8xf32>
    topos_kernel.yield %10 : tensor<8xf32>
  } : tensor<8xf32>
  %4 = tensor.empty() : tensor<16xf32>
  %5 = topos_kernel.nest [16, 8] ordered 1 {
    %6 = topos_kernel.load %1[1, 16] : tensor<8x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %7 = topos_kernel.carry %cst : f32
    %8 = arith.addf %7, %6 : f32
    %9 = topos_kernel.reduce %7, %8 : f32
    %10 = topos_kernel.store %9, %4[1, 0] : tensor<16xf32>
    topos_kernel.yield %10 : tensor<16xf32>
  } : tensor<16xf32>
  return %3, %5 : tensor<8xf32>, tensor<16xf32>
}

// CHECK-LABEL: @nothing_enters_a_matmul
// CHECK: topos_kernel.nest [64] {
// CHECK: arith.negf
// CHECK: topos_kernel.nest [8, 8, 8] ordered 1 {
// CHECK-NOT: arith.negf
func.func @nothing_enters_a_matmul(%arg0: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = tensor.empty() : tensor<8x8xf32>
  %1 = topos_kernel.nest [64] {
    %4 = topos_kernel.load %arg0[1] : tensor<8x8xf32>
    %5 = arith.negf %4 : f32
    %6 = topos_kernel.store %5, %0[1] : tensor<8x8xf32>
    topos_kernel.yield %6 : tensor<8x8xf32>
  } : tensor<8x8xf32>
  %2 = tensor.empty() : tensor<8x8xf32>
  %3 = topos_kernel.nest [8, 8, 8] ordered 1 {
    %4 = topos_kernel.load %1[8, 0, 1] : tensor<8x8xf32>
    %5 = topos_kernel.load %arg0[0, 1, 8] : tensor<8x8xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %6 = topos_kernel.carry %cst : f32
    %7 = arith.mulf %4, %5 : f32
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.reduce %6, %8 : f32
    %10 = topos_kernel.store %9, %2[8, 1, 0] : tensor<8x8xf32>
    topos_kernel.yield %10 : tensor<8x8xf32>
  } : tensor<8x8xf32>
  return %3 : tensor<8x8xf32>
}

// Inside its reader, the square would need %x after the update has overwritten it.
// CHECK-LABEL: @donated_in_between
// CHECK: arith.mulf
// CHECK: arith.negf
// CHECK: arith.addf
// CHECK-NOT: arith.mulf
func.func @donated_in_between(%x: tensor<8xf32>)
    -> (tensor<8xf32> {topos.in_place = 0 : i64}, tensor<8xf32>) {
  %empty = tensor.empty() : tensor<8xf32>
  %square = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : tensor<8xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  %updated = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : tensor<8xf32>
    %b = arith.negf %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  %sum = topos_kernel.nest [8] {
    %a = topos_kernel.load %square[1] : tensor<8xf32>
    %b = arith.addf %a, %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  return %updated, %sum : tensor<8xf32>, tensor<8xf32>
}

// Only one case runs, so nothing is computed twice.
// CHECK-LABEL: @into_both_cases
// CHECK-NOT: topos_kernel.nest
// CHECK: scf.if
// CHECK: math.exp
// CHECK: else
// CHECK: math.exp
func.func @into_both_cases(%x: tensor<?xf32>, %n: index, %which: i1) -> tensor<?xf32> {
  %empty = tensor.empty(%n) : tensor<?xf32>
  %powers = topos_kernel.nest [s0](%n) {
    %a = topos_kernel.load %x[1] : tensor<?xf32>
    %b = math.exp %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<?xf32>
    topos_kernel.yield %stored : tensor<?xf32>
  } : tensor<?xf32>
  %result = scf.if %which -> tensor<?xf32> {
    %negated = topos_kernel.nest [s0](%n) {
      %a = topos_kernel.load %powers[1] : tensor<?xf32>
      %b = arith.negf %a : f32
      %stored = topos_kernel.store %b, %empty[1] : tensor<?xf32>
      topos_kernel.yield %stored : tensor<?xf32>
    } : tensor<?xf32>
    scf.yield %negated : tensor<?xf32>
  } else {
    %squares = topos_kernel.nest [s0](%n) {
      %a = topos_kernel.load %powers[1] : tensor<?xf32>
      %b = arith.mulf %a, %a : f32
      %stored = topos_kernel.store %b, %empty[1] : tensor<?xf32>
      topos_kernel.yield %stored : tensor<?xf32>
    } : tensor<?xf32>
    scf.yield %squares : tensor<?xf32>
  }
  return %result : tensor<?xf32>
}
