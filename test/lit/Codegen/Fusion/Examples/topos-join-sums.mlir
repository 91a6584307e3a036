// The first nest computes 6 windows of 3, and the second adds them up where they overlap. Joined,
// each product goes straight to its place, and no window is stored.

// RUN: topos-opt %s --topos-join-sums | FileCheck %s

func.func @example(%dy: tensor<6x4xf32>, %w: tensor<3x4xf32>) -> tensor<8xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<6x3xf32>
  %windows = topos_kernel.nest [6, 3, 4] ordered 1 {
    %a = topos_kernel.load %dy[4, 0, 1] : tensor<6x4xf32>
    %b = topos_kernel.load %w[0, 4, 1] : tensor<3x4xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %empty[3, 1, 0] : tensor<6x3xf32>
    topos_kernel.yield %stored : tensor<6x3xf32>
  } : tensor<6x3xf32>
  %blank = tensor.empty() : tensor<8xf32>
  %zeros = topos_kernel.nest [8] {
    %stored = topos_kernel.store %zero, %blank[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  %dx = topos_kernel.nest [3, 6] ordered 2 {
    %term = topos_kernel.load %windows[1, 3] : tensor<6x3xf32>
    %held = topos_kernel.reload 0 : f32
    %sum = arith.addf %held, %term : f32
    %stored = topos_kernel.store %sum, %zeros[1, 1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  return %dx : tensor<8xf32>
}

// CHECK-NOT: tensor<6x3xf32>
// CHECK:     topos_kernel.nest [6, 3, 4] ordered 3
// CHECK:       topos_kernel.reload
// CHECK:       topos_kernel.store {{.*}}[1, 1, 0] : tensor<8xf32>
