// Only the last of each sequence's 128 tokens is read, so the product needs 4 rows of its 512. The
// slice moves to the argument, and the old one is left to take everything.

// RUN: topos-opt %s --topos-hoist-slices | FileCheck %s

func.func @example(%x: tensor<4x128x8xf32>, %w: tensor<8x16xf32>) -> tensor<4x1x16xf32> {
  %rows = topos.reshape %x shape [512, 8] : tensor<4x128x8xf32> -> tensor<512x8xf32>
  %z = topos.matmul %rows, %w : tensor<512x8xf32>, tensor<8x16xf32> -> tensor<512x16xf32>
  %h = topos.map tanh %z : tensor<512x16xf32>
  %y = topos.reshape %h shape [4, 128, 16] : tensor<512x16xf32> -> tensor<4x128x16xf32>
  %last = topos.narrow %y axis 1 start 127 len 1 : tensor<4x128x16xf32> -> tensor<4x1x16xf32>
  return %last : tensor<4x1x16xf32>
}

// CHECK:      func.func @example(%arg0: tensor<4x128x8xf32>, %arg1: tensor<8x16xf32>) -> tensor<4x1x16xf32> {
// CHECK-NEXT:   %0 = topos.reshape %arg0 shape [512, 8] : tensor<4x128x8xf32> -> tensor<512x8xf32>
// CHECK-NEXT:   %1 = topos.reshape %0 shape [4, 128, 8] : tensor<512x8xf32> -> tensor<4x128x8xf32>
// CHECK-NEXT:   %2 = topos.narrow %1 axis 1 start 127 len 1 : tensor<4x128x8xf32> -> tensor<4x1x8xf32>
// CHECK-NEXT:   %3 = topos.reshape %2 shape [4, 8] : tensor<4x1x8xf32> -> tensor<4x8xf32>
// CHECK-NEXT:   %4 = topos.matmul %3, %arg1 : tensor<4x8xf32>, tensor<8x16xf32> -> tensor<4x16xf32>
// CHECK-NEXT:   %5 = topos.map tanh %4 : tensor<4x16xf32>
// CHECK-NEXT:   %6 = topos.reshape %5 shape [4, 1, 16] : tensor<4x16xf32> -> tensor<4x1x16xf32>
// CHECK-NEXT:   %7 = topos.narrow %6 axis 1 start 0 len 1 : tensor<4x1x16xf32> -> tensor<4x1x16xf32>
// CHECK-NEXT:   return %7 : tensor<4x1x16xf32>
// CHECK-NEXT: }
