// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize \
// RUN:   --topos-choose-layouts | FileCheck %s

// The temporary stays in the order of %x, so only the last nest transposes.
// CHECK-LABEL: @keeps_the_order_that_is_read
// CHECK: %[[T:.+]] = kernel.nest [1024] {
// CHECK: kernel.load %arg0[1]
// CHECK: kernel.load %[[T]][512, 1, 16]
func.func @keeps_the_order_that_is_read(%x: tensor<2x32x16xf32>) -> tensor<2x16x32xf32> {
  %0 = topos.permute %x order [0, 2, 1] : tensor<2x32x16xf32> -> tensor<2x16x32xf32>
  %1 = topos.map exp %0 : tensor<2x16x32xf32>
  %2 = topos.neg %1 : tensor<2x16x32xf32>
  return %2 : tensor<2x16x32xf32>
}

// A padded image stays channels-last: a pixel is 16 apart, and a channel 1.
// CHECK-LABEL: @padding
// CHECK: kernel.nest [128] {
// CHECK: kernel.store %{{.+}}[1] + 16
func.func @padding(%x: tensor<8x16xf32>) -> tensor<16x10xf32> {
  %0 = topos.permute %x order [1, 0] : tensor<8x16xf32> -> tensor<16x8xf32>
  %1 = topos.pad %0 axis 1 start 1 full_extent 10 : tensor<16x8xf32> -> tensor<16x10xf32>
  %2 = topos.neg %1 : tensor<16x10xf32>
  return %2 : tensor<16x10xf32>
}
