// RUN: topos-opt %s --topos-block-nests='target=x86_64 cpu=x86-64-v4' | topos-opt \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST
// RUN: topos-opt %s --topos-block-nests='target=x86_64 cpu=x86-64-v4 numerics=exact' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT

// The scores never leave the launch, and shrink to those of one head.
// CHECK-LABEL: @attention
// CHECK: topos_kernel.launch blocks 16 {{.*}} outs(%{{[0-9]+}} : tensor<16x128x32xf32>)
// CHECK: tensor.empty() : tensor<16384xf32>
// CHECK: topos_kernel.nest [128, 128, 32] ordered 1
// CHECK: topos_kernel.nest [128, 32, 128] ordered 1
// CHECK-NOT: topos_kernel.launch
func.func @attention(%arg0: tensor<16x128x32xf32>, %arg1: tensor<16x32x128xf32>) -> tensor<16x128x32xf32> {
  %0 = tensor.empty() : tensor<16x128x128xf32>
  %1 = topos_kernel.nest [16, 128, 128, 32] ordered 1 {
    %10 = topos_kernel.load %arg0[4096, 32, 0, 1] : tensor<16x128x32xf32>
    %11 = topos_kernel.load %arg1[4096, 0, 1, 128] : tensor<16x32x128xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %12 = topos_kernel.carry %cst : f32
    %13 = arith.mulf %10, %11 : f32
    %14 = arith.addf %12, %13 : f32
    %15 = topos_kernel.reduce %12, %14 : f32
    %16 = topos_kernel.store %15, %0[16384, 128, 1, 0] : tensor<16x128x128xf32>
    topos_kernel.yield %16 : tensor<16x128x128xf32>
  } : tensor<16x128x128xf32>
  %2 = tensor.empty() : tensor<16x128xf32>
  %3 = topos_kernel.nest [2048, 128] ordered 1 {
    %10 = topos_kernel.load %1[128, 1] : tensor<16x128x128xf32>
    %cst = arith.constant 0xFF800000 : f32
    %11 = topos_kernel.carry %cst : f32
    %12 = arith.maximumf %11, %10 : f32
    %13 = topos_kernel.reduce %11, %12 : f32
    %14 = topos_kernel.store %13, %2[1, 0] : tensor<16x128xf32>
    topos_kernel.yield %14 : tensor<16x128xf32>
  } : tensor<16x128xf32>
  %4 = tensor.empty() : tensor<16x128xf32>
  %5 = topos_kernel.nest [2048, 128] ordered 1 {
    %10 = topos_kernel.load %1[128, 1] : tensor<16x128x128xf32>
    %11 = topos_kernel.load %3[1, 0] : tensor<16x128xf32>
    %12 = arith.subf %10, %11 : f32
    %13 = math.exp %12 : f32
    %cst = arith.constant -0.000000e+00 : f32
    %14 = topos_kernel.carry %cst : f32
    %15 = arith.addf %14, %13 : f32
    %16 = topos_kernel.reduce %14, %15 : f32
    %17 = math.log %16 : f32
    %18 = topos_kernel.store %17, %4[1, 0] : tensor<16x128xf32>
    topos_kernel.yield %18 : tensor<16x128xf32>
  } : tensor<16x128xf32>
  %6 = tensor.empty() : tensor<16x128x128xf32>
  %7 = topos_kernel.nest [2048, 128] {
    %10 = topos_kernel.load %1[128, 1] : tensor<16x128x128xf32>
    %11 = topos_kernel.load %3[1, 0] : tensor<16x128xf32>
    %12 = topos_kernel.load %5[1, 0] : tensor<16x128xf32>
    %13 = arith.subf %10, %11 : f32
    %14 = arith.subf %13, %12 : f32
    %15 = topos_kernel.store %14, %6[128, 1] : tensor<16x128x128xf32>
    topos_kernel.yield %15 : tensor<16x128x128xf32>
  } : tensor<16x128x128xf32>
  %8 = tensor.empty() : tensor<16x128x32xf32>
  %9 = topos_kernel.nest [16, 128, 32, 128] ordered 1 {
    %10 = topos_kernel.load %7[16384, 128, 0, 1] : tensor<16x128x128xf32>
    %11 = topos_kernel.load %arg0[4096, 0, 1, 32] : tensor<16x128x32xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %12 = topos_kernel.carry %cst : f32
    %13 = arith.mulf %10, %11 : f32
    %14 = arith.addf %12, %13 : f32
    %15 = topos_kernel.reduce %12, %14 : f32
    %16 = topos_kernel.store %15, %8[4096, 32, 1, 0] : tensor<16x128x32xf32>
    topos_kernel.yield %16 : tensor<16x128x32xf32>
  } : tensor<16x128x32xf32>
  return %9 : tensor<16x128x32xf32>
}

// A sum over the blocks' axis joins only if it may be reordered.
// CHECK-LABEL: @column_sums
// FAST: %[[PARTS:.+]] = topos_kernel.launch blocks 16 {{.*}} outs(%{{[0-9]+}} : tensor<16x128xf32>)
// FAST: topos_kernel.nest [128, 16] ordered 1
// FAST: topos_kernel.load %[[PARTS]][1, 128]
// EXACT: topos_kernel.nest [128, 4096] ordered 1
func.func @column_sums(%arg0: tensor<4096x64xf32>, %arg1: tensor<64x128xf32>) -> tensor<128xf32> {
  %0 = tensor.empty() : tensor<4096x128xf32>
  %1 = topos_kernel.nest [4096, 128, 64] ordered 1 {
    %4 = topos_kernel.load %arg0[64, 0, 1] : tensor<4096x64xf32>
    %5 = topos_kernel.load %arg1[0, 1, 128] : tensor<64x128xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %6 = topos_kernel.carry %cst : f32
    %7 = arith.mulf %4, %5 : f32
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.reduce %6, %8 : f32
    %10 = topos_kernel.store %9, %0[128, 1, 0] : tensor<4096x128xf32>
    topos_kernel.yield %10 : tensor<4096x128xf32>
  } : tensor<4096x128xf32>
  %2 = tensor.empty() : tensor<128xf32>
  %3 = topos_kernel.nest [128, 4096] ordered 1 {
    %4 = topos_kernel.load %1[1, 128] : tensor<4096x128xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %5 = topos_kernel.carry %cst : f32
    %6 = arith.addf %5, %4 : f32
    %7 = topos_kernel.reduce %5, %6 : f32
    %8 = topos_kernel.store %7, %2[1, 0] : tensor<128xf32>
    topos_kernel.yield %8 : tensor<128xf32>
  } : tensor<128xf32>
  return %3 : tensor<128xf32>
}

// CHECK-LABEL: @fits_the_cache
// CHECK-NOT: topos_kernel.launch
func.func @fits_the_cache(%arg0: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = tensor.empty() : tensor<64x64xf32>
  %1 = topos_kernel.nest [64, 64, 64] ordered 1 {
    %8 = topos_kernel.load %arg0[64, 0, 1] : tensor<64x64xf32>
    %9 = topos_kernel.load %arg0[0, 1, 64] : tensor<64x64xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %10 = topos_kernel.carry %cst : f32
    %11 = arith.mulf %8, %9 : f32
    %12 = arith.addf %10, %11 : f32
    %13 = topos_kernel.reduce %10, %12 : f32
    %14 = topos_kernel.store %13, %0[64, 1, 0] : tensor<64x64xf32>
    topos_kernel.yield %14 : tensor<64x64xf32>
  } : tensor<64x64xf32>
  %2 = tensor.empty() : tensor<64xf32>
  %3 = topos_kernel.nest [64, 64] ordered 1 {
    %8 = topos_kernel.load %1[64, 1] : tensor<64x64xf32>
    %cst = arith.constant 0xFF800000 : f32
    %9 = topos_kernel.carry %cst : f32
    %10 = arith.maximumf %9, %8 : f32
    %11 = topos_kernel.reduce %9, %10 : f32
    %12 = topos_kernel.store %11, %2[1, 0] : tensor<64xf32>
    topos_kernel.yield %12 : tensor<64xf32>
  } : tensor<64xf32>
  %4 = tensor.empty() : tensor<64xf32>
  %5 = topos_kernel.nest [64, 64] ordered 1 {
    %8 = topos_kernel.load %1[64, 1] : tensor<64x64xf32>
    %9 = topos_kernel.load %3[1, 0] : tensor<64xf32>
    %10 = arith.subf %8, %9 : f32
    %11 = math.exp %10 : f32
    %cst = arith.constant -0.000000e+00 : f32
    %12 = topos_kernel.carry %cst : f32
    %13 = arith.addf %12, %11 : f32
    %14 = topos_kernel.reduce %12, %13 : f32
    %15 = math.log %14 : f32
    %16 = topos_kernel.store %15, %4[1, 0] : tensor<64xf32>
    topos_kernel.yield %16 : tensor<64xf32>
  } : tensor<64xf32>
  %6 = tensor.empty() : tensor<64x64xf32>
  %7 = topos_kernel.nest [64, 64] {
    %8 = topos_kernel.load %1[64, 1] : tensor<64x64xf32>
    %9 = topos_kernel.load %3[1, 0] : tensor<64xf32>
    %10 = topos_kernel.load %5[1, 0] : tensor<64xf32>
    %11 = arith.subf %8, %9 : f32
    %12 = arith.subf %11, %10 : f32
    %13 = topos_kernel.store %12, %6[64, 1] : tensor<64x64xf32>
    topos_kernel.yield %13 : tensor<64x64xf32>
  } : tensor<64x64xf32>
  return %7 : tensor<64x64xf32>
}

// Every row of the second product needs all of the first.
// CHECK-LABEL: @no_common_axis
// CHECK-NOT: topos_kernel.launch
func.func @no_common_axis(%arg0: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %0 = tensor.empty() : tensor<1024x1024xf32>
  %1 = topos_kernel.nest [1024, 1024, 1024] ordered 1 {
    %4 = topos_kernel.load %arg0[1024, 0, 1] : tensor<1024x1024xf32>
    %5 = topos_kernel.load %arg0[0, 1, 1024] : tensor<1024x1024xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %6 = topos_kernel.carry %cst : f32
    %7 = arith.mulf %4, %5 : f32
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.reduce %6, %8 : f32
    %10 = topos_kernel.store %9, %0[1024, 1, 0] : tensor<1024x1024xf32>
    topos_kernel.yield %10 : tensor<1024x1024xf32>
  } : tensor<1024x1024xf32>
  %2 = tensor.empty() : tensor<1024x1024xf32>
  %3 = topos_kernel.nest [1024, 1024, 1024] ordered 1 {
    %4 = topos_kernel.load %arg0[1024, 0, 1] : tensor<1024x1024xf32>
    %5 = topos_kernel.load %1[0, 1, 1024] : tensor<1024x1024xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %6 = topos_kernel.carry %cst : f32
    %7 = arith.mulf %4, %5 : f32
    %8 = arith.addf %6, %7 : f32
    %9 = topos_kernel.reduce %6, %8 : f32
    %10 = topos_kernel.store %9, %2[1024, 1, 0] : tensor<1024x1024xf32>
    topos_kernel.yield %10 : tensor<1024x1024xf32>
  } : tensor<1024x1024xf32>
  return %3 : tensor<1024x1024xf32>
}
