// RUN: topos-opt %s --topos-sink-sums | FileCheck %s
// RUN: topos-opt %s --topos-sink-sums=numerics=exact | FileCheck %s --check-prefix=EXACT

// EXACT-NOT: tensor<10x512xf32>

// The states are stacked, and the inputs are read backwards, as the trips did.
// CHECK-LABEL: @weight_gradient
// CHECK: %[[LOOP:.+]]:2 = scf.for {{.*}} -> (tensor<4x128xf32>, tensor<10x512xf32>)
// CHECK-NOT: ordered
// CHECK: scf.yield
// CHECK: topos_kernel.nest [64, 128, 10, 4] ordered 2
// CHECK: topos_kernel.load %arg0[1, 0, -256, 64] + 2304 :
// CHECK: topos_kernel.load %[[LOOP]]#1[0, 1, 512, 128] :
func.func @weight_gradient(%arg0: tensor<10x4x64xf32>, %arg1: tensor<4x128xf32>) -> tensor<64x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %c10 = arith.constant 10 : index
  %0 = tensor.empty() : tensor<64x128xf32>
  %1 = topos_kernel.nest [8192] {
    %cst = arith.constant 0.000000e+00 : f32
    %3 = topos_kernel.store %cst, %0[1] : tensor<64x128xf32>
    topos_kernel.yield %3 : tensor<64x128xf32>
  } : tensor<64x128xf32>
  %2:2 = scf.for %arg2 = %c0 to %c10 step %c1 iter_args(%arg3 = %1, %arg4 = %arg1) -> (tensor<64x128xf32>, tensor<4x128xf32>) {
    %3 = arith.subi %c9, %arg2 : index
    %4 = tensor.empty() : tensor<64x128xf32>
    %5 = topos_kernel.nest [64, 128, 4] ordered 1 {
      %c256 = arith.constant 256 : index
      %8 = arith.muli %3, %c256 : index
      %9 = topos_kernel.load %arg0[1, 0, 64] at %8 : tensor<10x4x64xf32>
      %10 = topos_kernel.load %arg4[0, 1, 128] : tensor<4x128xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %11 = topos_kernel.carry %cst : f32
      %12 = arith.mulf %9, %10 : f32
      %13 = arith.addf %11, %12 : f32
      %14 = topos_kernel.reduce %11, %13 : f32
      %15 = topos_kernel.load %arg3[128, 1, 0] : tensor<64x128xf32>
      %16 = arith.addf %15, %14 : f32
      %17 = topos_kernel.store %16, %4[128, 1, 0] : tensor<64x128xf32>
      topos_kernel.yield %17 : tensor<64x128xf32>
    } : tensor<64x128xf32>
    %6 = tensor.empty() : tensor<4x128xf32>
    %7 = topos_kernel.nest [512] {
      %8 = topos_kernel.load %arg4[1] : tensor<4x128xf32>
      %9 = arith.mulf %8, %8 : f32
      %10 = topos_kernel.store %9, %6[1] : tensor<4x128xf32>
      topos_kernel.yield %10 : tensor<4x128xf32>
    } : tensor<4x128xf32>
    scf.yield %5, %7 : tensor<64x128xf32>, tensor<4x128xf32>
  }
  return %2#0 : tensor<64x128xf32>
}

// Additions to what the caller gave keep their order.
// CHECK-LABEL: @running_total
// CHECK: scf.for {{.*}} -> (tensor<64x128xf32>, tensor<4x128xf32>)
// CHECK: topos_kernel.nest [64, 128, 4] ordered 1
func.func @running_total(%arg0: tensor<10x4x64xf32>, %arg1: tensor<4x128xf32>, %arg2: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %0:2 = scf.for %arg3 = %c0 to %c10 step %c1 iter_args(%arg4 = %arg2, %arg5 = %arg1) -> (tensor<64x128xf32>, tensor<4x128xf32>) {
    %1 = tensor.empty() : tensor<64x128xf32>
    %2 = topos_kernel.nest [64, 128, 4] ordered 1 {
      %c256 = arith.constant 256 : index
      %5 = arith.muli %arg3, %c256 : index
      %6 = topos_kernel.load %arg0[1, 0, 64] at %5 : tensor<10x4x64xf32>
      %7 = topos_kernel.load %arg5[0, 1, 128] : tensor<4x128xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %8 = topos_kernel.carry %cst : f32
      %9 = arith.mulf %6, %7 : f32
      %10 = arith.addf %8, %9 : f32
      %11 = topos_kernel.reduce %8, %10 : f32
      %12 = topos_kernel.load %arg4[128, 1, 0] : tensor<64x128xf32>
      %13 = arith.addf %12, %11 : f32
      %14 = topos_kernel.store %13, %1[128, 1, 0] : tensor<64x128xf32>
      topos_kernel.yield %14 : tensor<64x128xf32>
    } : tensor<64x128xf32>
    %3 = tensor.empty() : tensor<4x128xf32>
    %4 = topos_kernel.nest [512] {
      %5 = topos_kernel.load %arg5[1] : tensor<4x128xf32>
      %6 = arith.mulf %5, %5 : f32
      %7 = topos_kernel.store %6, %3[1] : tensor<4x128xf32>
      topos_kernel.yield %7 : tensor<4x128xf32>
    } : tensor<4x128xf32>
    scf.yield %2, %4 : tensor<64x128xf32>, tensor<4x128xf32>
  }
  return %0#0 : tensor<64x128xf32>
}

// A loop that keeps nothing per trip gets no stack.
// CHECK-LABEL: @constant_memory
// CHECK: scf.for {{.*}} -> (tensor<128x128xf32>, tensor<4x128xf32>)
// CHECK: topos_kernel.nest [128, 128, 4] ordered 1
func.func @constant_memory(%arg0: tensor<4x128xf32>) -> tensor<128x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %0 = tensor.empty() : tensor<128x128xf32>
  %1 = topos_kernel.nest [16384] {
    %cst = arith.constant 0.000000e+00 : f32
    %3 = topos_kernel.store %cst, %0[1] : tensor<128x128xf32>
    topos_kernel.yield %3 : tensor<128x128xf32>
  } : tensor<128x128xf32>
  %2:2 = scf.for %arg1 = %c0 to %c10 step %c1 iter_args(%arg2 = %1, %arg3 = %arg0) -> (tensor<128x128xf32>, tensor<4x128xf32>) {
    %3 = tensor.empty() : tensor<128x128xf32>
    %4 = topos_kernel.nest [128, 128, 4] ordered 1 {
      %7 = topos_kernel.load %arg3[1, 0, 128] : tensor<4x128xf32>
      %8 = topos_kernel.load %arg3[0, 1, 128] : tensor<4x128xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %9 = topos_kernel.carry %cst : f32
      %10 = arith.mulf %7, %8 : f32
      %11 = arith.addf %9, %10 : f32
      %12 = topos_kernel.reduce %9, %11 : f32
      %13 = topos_kernel.load %arg2[128, 1, 0] : tensor<128x128xf32>
      %14 = arith.addf %13, %12 : f32
      %15 = topos_kernel.store %14, %3[128, 1, 0] : tensor<128x128xf32>
      topos_kernel.yield %15 : tensor<128x128xf32>
    } : tensor<128x128xf32>
    %5 = tensor.empty() : tensor<4x128xf32>
    %6 = topos_kernel.nest [512] {
      %7 = topos_kernel.load %arg3[1] : tensor<4x128xf32>
      %8 = arith.mulf %7, %7 : f32
      %9 = topos_kernel.store %8, %5[1] : tensor<4x128xf32>
      topos_kernel.yield %9 : tensor<4x128xf32>
    } : tensor<4x128xf32>
    scf.yield %4, %6 : tensor<128x128xf32>, tensor<4x128xf32>
  }
  return %2#0 : tensor<128x128xf32>
}

// Ten rows do not pay for a stack of ten billion.
// CHECK-LABEL: @too_many_trips
// CHECK: scf.for {{.*}} -> (tensor<64x128xf32>, tensor<4x128xf32>)
// CHECK: topos_kernel.nest [64, 128, 4] ordered 1
func.func @too_many_trips(%arg0: tensor<10x4x64xf32>, %arg1: tensor<4x128xf32>) -> tensor<64x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10000000000 = arith.constant 10000000000 : index
  %0 = tensor.empty() : tensor<64x128xf32>
  %1 = topos_kernel.nest [8192] {
    %cst = arith.constant 0.000000e+00 : f32
    %3 = topos_kernel.store %cst, %0[1] : tensor<64x128xf32>
    topos_kernel.yield %3 : tensor<64x128xf32>
  } : tensor<64x128xf32>
  %2:2 = scf.for %arg2 = %c0 to %c10000000000 step %c1 iter_args(%arg3 = %1, %arg4 = %arg1) -> (tensor<64x128xf32>, tensor<4x128xf32>) {
    %3 = tensor.empty() : tensor<64x128xf32>
    %4 = topos_kernel.nest [64, 128, 4] ordered 1 {
      %c256 = arith.constant 256 : index
      %7 = arith.muli %arg2, %c256 : index
      %8 = topos_kernel.load %arg0[1, 0, 64] at %7 : tensor<10x4x64xf32>
      %9 = topos_kernel.load %arg4[0, 1, 128] : tensor<4x128xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %10 = topos_kernel.carry %cst : f32
      %11 = arith.mulf %8, %9 : f32
      %12 = arith.addf %10, %11 : f32
      %13 = topos_kernel.reduce %10, %12 : f32
      %14 = topos_kernel.load %arg3[128, 1, 0] : tensor<64x128xf32>
      %15 = arith.addf %14, %13 : f32
      %16 = topos_kernel.store %15, %3[128, 1, 0] : tensor<64x128xf32>
      topos_kernel.yield %16 : tensor<64x128xf32>
    } : tensor<64x128xf32>
    %5 = tensor.empty() : tensor<4x128xf32>
    %6 = topos_kernel.nest [512] {
      %7 = topos_kernel.load %arg4[1] : tensor<4x128xf32>
      %8 = arith.mulf %7, %7 : f32
      %9 = topos_kernel.store %8, %5[1] : tensor<4x128xf32>
      topos_kernel.yield %9 : tensor<4x128xf32>
    } : tensor<4x128xf32>
    scf.yield %4, %6 : tensor<64x128xf32>, tensor<4x128xf32>
  }
  return %2#0 : tensor<64x128xf32>
}

// One sum of 800 ones would stall at 256.
// CHECK-LABEL: @narrow_sum
// CHECK: scf.for
// CHECK: topos_kernel.nest [128, 128, 4] ordered 1
func.func @narrow_sum(%arg0: tensor<200x128x4xbf16>, %arg1: tensor<4x128xbf16>) -> tensor<128x128xbf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c200 = arith.constant 200 : index
  %0 = tensor.empty() : tensor<128x128xbf16>
  %1 = topos_kernel.nest [16384] {
    %cst = arith.constant 0.000000e+00 : bf16
    %3 = topos_kernel.store %cst, %0[1] : tensor<128x128xbf16>
    topos_kernel.yield %3 : tensor<128x128xbf16>
  } : tensor<128x128xbf16>
  %2:2 = scf.for %arg2 = %c0 to %c200 step %c1 iter_args(%arg3 = %1, %arg4 = %arg1) -> (tensor<128x128xbf16>, tensor<4x128xbf16>) {
    %3 = tensor.empty() : tensor<128x128xbf16>
    %4 = topos_kernel.nest [128, 128, 4] ordered 1 {
      %c512 = arith.constant 512 : index
      %7 = arith.muli %arg2, %c512 : index
      %8 = topos_kernel.load %arg0[4, 0, 1] at %7 : tensor<200x128x4xbf16>
      %9 = topos_kernel.load %arg4[0, 1, 128] : tensor<4x128xbf16>
      %cst = arith.constant 0.000000e+00 : bf16
      %10 = topos_kernel.carry %cst : bf16
      %11 = arith.mulf %8, %9 : bf16
      %12 = arith.addf %10, %11 : bf16
      %13 = topos_kernel.reduce %10, %12 : bf16
      %14 = topos_kernel.load %arg3[128, 1, 0] : tensor<128x128xbf16>
      %15 = arith.addf %14, %13 : bf16
      %16 = topos_kernel.store %15, %3[128, 1, 0] : tensor<128x128xbf16>
      topos_kernel.yield %16 : tensor<128x128xbf16>
    } : tensor<128x128xbf16>
    %5 = tensor.empty() : tensor<4x128xbf16>
    %6 = topos_kernel.nest [512] {
      %7 = topos_kernel.load %arg4[1] : tensor<4x128xbf16>
      %8 = arith.mulf %7, %7 : bf16
      %9 = topos_kernel.store %8, %5[1] : tensor<4x128xbf16>
      topos_kernel.yield %9 : tensor<4x128xbf16>
    } : tensor<4x128xbf16>
    scf.yield %4, %6 : tensor<128x128xbf16>, tensor<4x128xbf16>
  }
  return %2#0 : tensor<128x128xbf16>
}
