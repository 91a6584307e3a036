// RUN: topos-opt %s --topos-to-schedule='target=x86_64 cpu=x86-64-v3 cores=8' | FileCheck %s

// CHECK-LABEL: @scatter
// CHECK: topos_kernel.nest [256, 4000] ordered 1 {{.*}} tasks<> owners {{8|16|32}} {
func.func @scatter(%rows: tensor<4000x256xf32>, %indices: tensor<4000xi32>) -> tensor<900x256xf32> {
  %0 = topos.selection %indices vocab 900 : tensor<4000xi32> -> !topos.selection<4000x900>
  %1 = topos.scatter %rows, %0 : tensor<4000x256xf32>, !topos.selection<4000x900> -> tensor<900x256xf32>
  return %1 : tensor<900x256xf32>
}

// CHECK-LABEL: @a_short_scatter
// CHECK: topos_kernel.nest [256, 4] ordered 1 {{.*}} owners 1 {
func.func @a_short_scatter(%rows: tensor<4x256xf32>, %indices: tensor<4xi32>) -> tensor<9x256xf32> {
  %0 = topos.selection %indices vocab 9 : tensor<4xi32> -> !topos.selection<4x9>
  %1 = topos.scatter %rows, %0 : tensor<4x256xf32>, !topos.selection<4x9> -> tensor<9x256xf32>
  return %1 : tensor<9x256xf32>
}

// CHECK-LABEL: @down_long_columns
// CHECK: topos_kernel.nest [4096, 200] ordered 1 {{.*}} chunks<loops = [1], sizes = [8]> {
func.func @down_long_columns(%x: tensor<200x4096xf32>) -> tensor<4096xf32> {
  %0 = topos.max_along %x axis 0 : tensor<200x4096xf32> -> tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// CHECK-LABEL: @down_columns_in_cache
// CHECK-NOT: chunks
func.func @down_columns_in_cache(%x: tensor<200x64xf32>) -> tensor<64xf32> {
  %0 = topos.max_along %x axis 0 : tensor<200x64xf32> -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// Both factors vary along the 64 channels, and the rows of a tile share the second.
// CHECK-LABEL: @depthwise
// CHECK: topos_kernel.nest [{{.*}}] ordered 1 tile<loop = 1, {{.*}} row_loop = 0, {{.*}} products
func.func @depthwise(%x: tensor<1x34x64xf32>, %w: tensor<3x64xf32>, %y: tensor<1x32x64xf32>)
    -> tensor<1x32x64xf32> {
  %0 = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<1x34x64xf32>, tensor<3x64xf32>)
      outs(%y : tensor<1x32x64xf32>) -> tensor<1x32x64xf32>
  return %0 : tensor<1x32x64xf32>
}

// CHECK-LABEL: @a_weight_gradient
// CHECK: topos_kernel.nest [512, 500] tile
// CHECK: topos_kernel.nest [512, 512, 500] ordered 1
// CHECK-NEXT: topos_kernel.load %{{.*}}[500, 0, 1]
func.func @a_weight_gradient(%x: tensor<500x512xf32>, %dy: tensor<500x512xf32>) -> tensor<512x512xf32> {
  %0 = topos.permute %x order [1, 0] : tensor<500x512xf32> -> tensor<512x500xf32>
  %1 = topos.matmul %0, %dy : tensor<512x500xf32>, tensor<500x512xf32> -> tensor<512x512xf32>
  return %1 : tensor<512x512xf32>
}

// Too few columns would read a transposed copy.
// CHECK-LABEL: @a_thin_weight_gradient
// CHECK-NOT: topos_kernel.nest [512, 500] tile
func.func @a_thin_weight_gradient(%x: tensor<500x512xf32>, %dy: tensor<500x64xf32>) -> tensor<512x64xf32> {
  %0 = topos.permute %x order [1, 0] : tensor<500x512xf32> -> tensor<512x500xf32>
  %1 = topos.matmul %0, %dy : tensor<512x500xf32>, tensor<500x64xf32> -> tensor<512x64xf32>
  return %1 : tensor<512x64xf32>
}
