// RUN: topos-opt %s --topos-autodiff='func=depthwise,channels_first,image,gray,groups,dilated,planes,padded mode=vjp' -o %t
// RUN: topos-opt %t --topos-to-schedule='target=x86_64 cpu=x86-64-v3 cores=8' | FileCheck %s
// RUN: topos-opt %t --topos-to-schedule='target=x86_64 cpu=x86-64-v3 numerics=exact' \
// RUN:   | FileCheck %s --check-prefix=EXACT

// EXACT-NOT: column_loop

// Each image and each cotangent comes from memory once, and only the border of the pad is filled.
// CHECK-LABEL: @depthwise_vjp
// CHECK: topos_kernel.launch blocks
// CHECK-NOT: topos_kernel.launch blocks
// CHECK: topos_kernel.nest [16, 16, 64, 3, 3] ordered 2
// CHECK: topos_kernel.load {{.*}} prefetched : tensor<32x18x18x64xf32>
// CHECK-NOT: topos_kernel.launch blocks
// CHECK: topos_kernel.nest [15, 256] tile
// CHECK-NOT: topos_kernel.launch blocks
// CHECK: topos_kernel.nest [18, 18, 64, 3, 3] ordered 2
// CHECK-NOT: topos_kernel.launch blocks
// CHECK: topos_kernel.nest [3, 3, 64, 16, 16] ordered 2 {{.*}} rows = 9> {{.*}} chunks<loops = [3], sizes = [2]>
func.func @depthwise(%x: tensor<32x18x18x64xf32>, %w: tensor<3x3x64xf32>) -> tensor<32x16x16x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<32x16x16x64xf32>
  %y = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %w : tensor<32x18x18x64xf32>, tensor<3x3x64xf32>)
      outs(%zeros : tensor<32x16x16x64xf32>) -> tensor<32x16x16x64xf32>
  return %y : tensor<32x16x16x64xf32>
}

// A vector of the cotangent serves all nine taps.
// CHECK-LABEL: @channels_first_vjp
// CHECK: topos_kernel.nest [8, 3, 3, 16, 16] ordered 2
// CHECK-SAME: tile<loop = 4, width = 8, vectors = 3, row_loop = 1, rows = 3, column_loop = 2>
func.func @channels_first(%x: tensor<1x8x18x18xf32>, %w: tensor<8x3x3xf32>) -> tensor<1x8x16x16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x8x16x16xf32>
  %y = linalg.depthwise_conv_2d_nchw_chw ins(%x, %w : tensor<1x8x18x18xf32>, tensor<8x3x3xf32>)
      outs(%zeros : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  return %y : tensor<1x8x16x16xf32>
}

// The lanes of the input gradient lie along the 32 filters, and not along the three channels.
// CHECK-LABEL: @image_vjp
// CHECK: topos_kernel.nest [18, 18, 3, 3, 3, 32] ordered 3
// CHECK-SAME: tile<loop = 5, width = 8, vectors = 3, {{.*}} column_loop = 2>
func.func @image(%x: tensor<1x18x18x3xf32>, %w: tensor<3x3x3x32xf32>) -> tensor<1x16x16x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x16x16x32xf32>
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x18x18x3xf32>, tensor<3x3x3x32xf32>)
      outs(%zeros : tensor<1x16x16x32xf32>) -> tensor<1x16x16x32xf32>
  return %y : tensor<1x16x16x32xf32>
}

// With one channel, a vector of the weights serves a patch of the image.
// CHECK-LABEL: @gray_vjp
// CHECK: topos_kernel.nest [18, 18, 3, 3, 32] ordered 3 tile<loop = 4, {{.*}} column_loop
func.func @gray(%x: tensor<1x18x18x1xf32>, %w: tensor<3x3x1x32xf32>) -> tensor<1x16x16x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x16x16x32xf32>
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x18x18x1xf32>, tensor<3x3x1x32xf32>)
      outs(%zeros : tensor<1x16x16x32xf32>) -> tensor<1x16x16x32xf32>
  return %y : tensor<1x16x16x32xf32>
}

// These weights have to be copied for that. A tile of their gradient has three taps of four channels.
// CHECK-LABEL: @groups_vjp
// CHECK: topos_kernel.nest [18, 18, 2, 4, 3, 3, 8] ordered 3 tile<loop = 6, {{.*}} column_loop = 3>
// CHECK: topos_kernel.nest [2, 8, 3, 3, 4, 16, 16] ordered 2 tile<loop = 1, width = 8, row_loop = 4, rows = 12>
func.func @groups(%x: tensor<1x18x18x2x4xf32>, %w: tensor<2x8x3x3x4xf32>) -> tensor<1x16x16x2x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x16x16x2x8xf32>
  %y = linalg.conv_2d_nhwgc_gfhwc ins(%x, %w : tensor<1x18x18x2x4xf32>, tensor<2x8x3x3x4xf32>)
      outs(%zeros : tensor<1x16x16x2x8xf32>) -> tensor<1x16x16x2x8xf32>
  return %y : tensor<1x16x16x2x8xf32>
}

// Padding would be nearly half of the work. Each tap adds to the gradient where it lies instead.
// CHECK-LABEL: @dilated_vjp
// CHECK-NOT: memref.copy
// CHECK-COUNT-3: topos_kernel.nest [8, 32, 48, 64] ordered 1
// CHECK-NOT: memref.copy
func.func @dilated(%x: tensor<8x56x48xf32>, %w: tensor<3x48x64xf32>) -> tensor<8x32x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x32x64xf32>
  %y = linalg.conv_1d_nwc_wcf {dilations = dense<12> : tensor<1xi64>}
      ins(%x, %w : tensor<8x56x48xf32>, tensor<3x48x64xf32>)
      outs(%zeros : tensor<8x32x64xf32>) -> tensor<8x32x64xf32>
  return %y : tensor<8x32x64xf32>
}

// A block has 12 channels of one image. The rows of its padded cotangent share their borders, so
// the input gradient runs through all 34 x 34 positions in one loop.
// CHECK-LABEL: @planes_vjp
// CHECK: topos_kernel.launch blocks 128
// CHECK: topos_kernel.nest [12, 32, 32, 3, 3] ordered 2
// CHECK: topos_kernel.store %{{.+}}[1224, 34, 1] + 70
// CHECK: topos_kernel.nest [12, 1156, 3, 3] ordered 2
// CHECK: topos_kernel.nest [12, 3, 3, 32, 32] ordered 2
func.func @planes(%x: tensor<16x96x34x34xf32>, %w: tensor<96x3x3xf32>) -> tensor<16x96x32x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<16x96x32x32xf32>
  %y = linalg.depthwise_conv_2d_nchw_chw ins(%x, %w : tensor<16x96x34x34xf32>, tensor<96x3x3xf32>)
      outs(%zeros : tensor<16x96x32x32xf32>) -> tensor<16x96x32x32xf32>
  return %y : tensor<16x96x32x32xf32>
}

// The gradient of the border is never computed, so both directions have 14 positions.
// CHECK-LABEL: @padded_vjp
// CHECK-NOT: topos_kernel.nest [20, 16, 7]
// CHECK-COUNT-2: topos_kernel.nest [14, 16, 7] ordered 1
// CHECK-NOT: topos_kernel.nest [20, 16, 7]
func.func @padded(%image: tensor<1x14x16xf32>, %w: tensor<7x16xf32>) -> tensor<1x14x16xf32> {
  %zero = arith.constant 0.0 : f32
  %x = tensor.pad %image low[0, 3, 0] high[0, 3, 0] {
  ^bb0(%n: index, %o: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x14x16xf32> to tensor<1x20x16xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x14x16xf32>
  %y = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<1x20x16xf32>, tensor<7x16xf32>)
      outs(%zeros : tensor<1x14x16xf32>) -> tensor<1x14x16xf32>
  return %y : tensor<1x14x16xf32>
}
