// In the gradient of a weight, a step in depth takes only a few elements from each row of %x. A
// copy lays it along the depth.

// RUN: topos-opt %s --topos-copy-factors='target=x86_64 cpu=haswell' | FileCheck %s

func.func @example(%x: tensor<512x256xf32>, %dy: tensor<512x384xf32>) -> tensor<256x384xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<256x384xf32>
  %dw = topos_kernel.nest [256, 384, 512] ordered 1 {
    %a = topos_kernel.load %x[1, 0, 256] : tensor<512x256xf32>
    %b = topos_kernel.load %dy[0, 1, 384] : tensor<512x384xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %empty[384, 1, 0] : tensor<256x384xf32>
    topos_kernel.yield %stored : tensor<256x384xf32>
  } : tensor<256x384xf32>
  return %dw : tensor<256x384xf32>
}

// CHECK: %[[COPY:.*]] = topos_kernel.nest [256, 512] {
// CHECK:   topos_kernel.load %{{.*}}[1, 256]
// CHECK: topos_kernel.load %[[COPY]][512, 0, 1]
