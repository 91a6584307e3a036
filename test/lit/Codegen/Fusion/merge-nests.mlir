// RUN: topos-opt %s --topos-merge-nests | FileCheck %s

// CHECK-LABEL: @epilogue
// CHECK: topos_kernel.nest [8, 16, 4] ordered 1 {
// CHECK: %[[SUM:.+]] = topos_kernel.reduce
// CHECK: math.tanh %[[SUM]]
// CHECK-NOT: topos_kernel.nest
func.func @epilogue(%arg0: tensor<8x4xf32>, %arg1: tensor<4x16xf32>) -> tensor<8x16xf32> {
  %0 = tensor.empty() : tensor<8x16xf32>
  %1 = topos_kernel.nest [8, 16, 4] ordered 1 {
    %4 = topos_kernel.load %arg0[4, 0, 1] : tensor<8x4xf32>
    %5 = topos_kernel.load %arg1[0, 1, 16] : tensor<4x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %6 = topos_kernel.carry %cst : f32
    %7 = arith.mulf %4, %5 : f32
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.reduce %6, %8 : f32
    %10 = topos_kernel.store %9, %0[16, 1, 0] : tensor<8x16xf32>
    topos_kernel.yield %10 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  %2 = tensor.empty() : tensor<8x16xf32>
  %3 = topos_kernel.nest [128] {
    %4 = topos_kernel.load %1[1] : tensor<8x16xf32>
    %5 = math.tanh %4 : f32
    %6 = topos_kernel.store %5, %2[1] : tensor<8x16xf32>
    topos_kernel.yield %6 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  return %3 : tensor<8x16xf32>
}

// CHECK-LABEL: @optimizer_is_one_pass
// CHECK: %{{.+}}:3 = topos_kernel.nest [32] {
// CHECK-NOT: topos_kernel.nest
func.func @optimizer_is_one_pass(%arg0: tensor<32xf32>, %arg1: tensor<32xf32>, %arg2: tensor<32xf32>, %arg3: tensor<32xf32>) -> (tensor<32xf32>, tensor<32xf32>, tensor<32xf32>) {
  %0 = tensor.empty() : tensor<32xf32>
  %1 = topos_kernel.nest [32] {
    %6 = topos_kernel.load %arg1[1] : tensor<32xf32>
    %7 = topos_kernel.load %arg3[1] : tensor<32xf32>
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.store %8, %0[1] : tensor<32xf32>
    topos_kernel.yield %9 : tensor<32xf32>
  } : tensor<32xf32>
  %2 = tensor.empty() : tensor<32xf32>
  %3 = topos_kernel.nest [32] {
    %6 = topos_kernel.load %arg2[1] : tensor<32xf32>
    %7 = topos_kernel.load %arg3[1] : tensor<32xf32>
    %8 = arith.mulf %7, %7 : f32
    %9 = arith.addf %6, %8 : f32
    %10 = topos_kernel.store %9, %2[1] : tensor<32xf32>
    topos_kernel.yield %10 : tensor<32xf32>
  } : tensor<32xf32>
  %4 = tensor.empty() : tensor<32xf32>
  %5 = topos_kernel.nest [32] {
    %6 = topos_kernel.load %arg0[1] : tensor<32xf32>
    %7 = topos_kernel.load %1[1] : tensor<32xf32>
    %8 = topos_kernel.load %3[1] : tensor<32xf32>
    %9 = arith.divf %7, %8 : f32
    %10 = arith.subf %6, %9 : f32
    %11 = topos_kernel.store %10, %4[1] : tensor<32xf32>
    topos_kernel.yield %11 : tensor<32xf32>
  } : tensor<32xf32>
  return %5, %1, %3 : tensor<32xf32>, tensor<32xf32>, tensor<32xf32>
}

// CHECK-LABEL: @sibling_reductions
// CHECK: %{{.+}}:2 = topos_kernel.nest [8, 16] ordered 1 {
// CHECK-NOT: topos_kernel.nest
func.func @sibling_reductions(%arg0: tensor<8x16xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = tensor.empty() : tensor<8xf32>
  %1 = topos_kernel.nest [8, 16] ordered 1 {
    %4 = topos_kernel.load %arg0[16, 1] : tensor<8x16xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %5 = topos_kernel.carry %cst : f32
    %6 = arith.addf %5, %4 : f32
    %7 = topos_kernel.reduce %5, %6 : f32
    %8 = topos_kernel.store %7, %0[1, 0] : tensor<8xf32>
    topos_kernel.yield %8 : tensor<8xf32>
  } : tensor<8xf32>
  %2 = tensor.empty() : tensor<8xf32>
  %3 = topos_kernel.nest [8, 16] ordered 1 {
    %4 = topos_kernel.load %arg0[16, 1] : tensor<8x16xf32>
    %cst = arith.constant 0xFF800000 : f32
    %5 = topos_kernel.carry %cst : f32
    %6 = arith.maximumf %5, %4 : f32
    %7 = topos_kernel.reduce %5, %6 : f32
    %8 = topos_kernel.store %7, %2[1, 0] : tensor<8xf32>
    topos_kernel.yield %8 : tensor<8xf32>
  } : tensor<8xf32>
  return %1, %3 : tensor<8xf32>, tensor<8xf32>
}

// The subtraction needs the finished maximum.
// CHECK-LABEL: @second_pass
// CHECK-COUNT-2: topos_kernel.nest
func.func @second_pass(%arg0: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %0 = tensor.empty() : tensor<8xf32>
  %1 = topos_kernel.nest [8, 16] ordered 1 {
    %4 = topos_kernel.load %arg0[16, 1] : tensor<8x16xf32>
    %cst = arith.constant 0xFF800000 : f32
    %5 = topos_kernel.carry %cst : f32
    %6 = arith.maximumf %5, %4 : f32
    %7 = topos_kernel.reduce %5, %6 : f32
    %8 = topos_kernel.store %7, %0[1, 0] : tensor<8xf32>
    topos_kernel.yield %8 : tensor<8xf32>
  } : tensor<8xf32>
  %2 = tensor.empty() : tensor<8x16xf32>
  %3 = topos_kernel.nest [8, 16] {
    %4 = topos_kernel.load %arg0[16, 1] : tensor<8x16xf32>
    %5 = topos_kernel.load %1[1, 0] : tensor<8xf32>
    %6 = arith.subf %4, %5 : f32
    %7 = topos_kernel.store %6, %2[16, 1] : tensor<8x16xf32>
    topos_kernel.yield %7 : tensor<8x16xf32>
  } : tensor<8x16xf32>
  return %3 : tensor<8x16xf32>
}

// The epilogue is contiguous only along an axis of 3, so it would be all gathers and scatters.
// CHECK-LABEL: @scattered_epilogue
// CHECK: topos_kernel.nest {{.*}} ordered 1
// CHECK-NOT: topos_kernel.load %arg2
// CHECK: topos_kernel.nest
// CHECK: topos_kernel.load %arg2
func.func @scattered_epilogue(%arg0: tensor<3x16xf32>, %arg1: tensor<16x32xf32>, %arg2: tensor<32x3xf32>) -> tensor<32x3xf32> {
  %0 = tensor.empty() : tensor<3x32xf32>
  %1 = topos_kernel.nest [3, 32, 16] ordered 1 {
    %4 = topos_kernel.load %arg0[16, 0, 1] : tensor<3x16xf32>
    %5 = topos_kernel.load %arg1[0, 1, 32] : tensor<16x32xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %6 = topos_kernel.carry %cst : f32
    %7 = arith.mulf %4, %5 : f32
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.reduce %6, %8 : f32
    %10 = topos_kernel.store %9, %0[32, 1, 0] : tensor<3x32xf32>
    topos_kernel.yield %10 : tensor<3x32xf32>
  } : tensor<3x32xf32>
  %2 = tensor.empty() : tensor<32x3xf32>
  %3 = topos_kernel.nest [32, 3] {
    %4 = topos_kernel.load %1[1, 32] : tensor<3x32xf32>
    %5 = topos_kernel.load %arg2[3, 1] : tensor<32x3xf32>
    %6 = arith.addf %4, %5 : f32
    %7 = topos_kernel.store %6, %2[3, 1] : tensor<32x3xf32>
    topos_kernel.yield %7 : tensor<32x3xf32>
  } : tensor<32x3xf32>
  return %3 : tensor<32x3xf32>
}
