// The copy overwrites all but a border of one element. That leaves the elements before it, those
// between two of its rows, and those behind it.

// RUN: topos-opt %s --topos-trim-fills='target=x86_64 cpu=haswell' | FileCheck %s

func.func @example(%x: tensor<512x512xf32>) -> tensor<514x514xf32> {
  %empty = tensor.empty() : tensor<514x514xf32>
  %zeros = topos_kernel.nest [264196] {
    %zero = arith.constant 0.0 : f32
    %stored = topos_kernel.store %zero, %empty[1] : tensor<514x514xf32>
    topos_kernel.yield %stored : tensor<514x514xf32>
  } : tensor<514x514xf32>
  %padded = topos_kernel.nest [512, 512] {
    %element = topos_kernel.load %x[512, 1] : tensor<512x512xf32>
    %stored = topos_kernel.store %element, %zeros[514, 1] + 515 : tensor<514x514xf32>
    topos_kernel.yield %stored : tensor<514x514xf32>
  } : tensor<514x514xf32>
  return %padded : tensor<514x514xf32>
}

// CHECK: %[[TOP:.*]] = topos_kernel.nest [515] {
// CHECK: %[[SIDES:.*]] = topos_kernel.nest [511, 2] {
// CHECK:   topos_kernel.store %{{.*}}, %[[TOP]][514, 1] + 1027
// CHECK: %[[BOTTOM:.*]] = topos_kernel.nest [515] {
// CHECK:   topos_kernel.store %{{.*}}, %[[SIDES]][1] + 263681
// CHECK: topos_kernel.nest [512, 512] {
// CHECK:   topos_kernel.store %{{.*}}, %[[BOTTOM]][514, 1] + 515
