// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize \
// RUN:   | topos-opt | FileCheck %s

// CHECK-LABEL: @views_become_strides
// CHECK: kernel.nest [5, 3, 4] {
// CHECK-NEXT: kernel.load %arg0[0, 1, 6] + 2
// CHECK-NOT: kernel.nest
func.func @views_become_strides(%x: tensor<4x6xf32>) -> tensor<5x3x4xf32> {
  %0 = topos.narrow %x axis 1 start 2 len 3 : tensor<4x6xf32> -> tensor<4x3xf32>
  %1 = topos.permute %0 order [1, 0] : tensor<4x3xf32> -> tensor<3x4xf32>
  %2 = topos.broadcast_along %1 axis 0 extent 5 : tensor<3x4xf32> -> tensor<5x3x4xf32>
  %3 = topos.neg %2 : tensor<5x3x4xf32>
  return %3 : tensor<5x3x4xf32>
}

// The merging reshapes split the matmul's loops, and no window is ever copied.
// CHECK-LABEL: @convolution
// CHECK: kernel.nest [2, 8, 5, 4, 3] ordered 2 {
// CHECK: kernel.load %arg0[40, 1, 0, 10, 1]
// CHECK-NOT: kernel.nest
func.func @convolution(%x: tensor<2x4x10xf32>, %w: tensor<12x5xf32>) -> tensor<16x5xf32> {
  %0 = topos.unfold %x axis 2 size 3 step 1 dilation 1 : tensor<2x4x10xf32> -> tensor<2x4x8x3xf32>
  %1 = topos.permute %0 order [0, 2, 1, 3] : tensor<2x4x8x3xf32> -> tensor<2x8x4x3xf32>
  %2 = topos.reshape %1 shape [16, 12] : tensor<2x8x4x3xf32> -> tensor<16x12xf32>
  %3 = topos.matmul %2, %w : tensor<16x12xf32>, tensor<12x5xf32> -> tensor<16x5xf32>
  return %3 : tensor<16x5xf32>
}

// Rows of 2 straddle the rows of 3, so no strides can express this.
// CHECK-LABEL: @reshape_that_is_copied
// CHECK: %[[COPY:.+]] = kernel.nest [2, 3] {
// CHECK: kernel.nest [3, 2] ordered 1 {
// CHECK: kernel.load %[[COPY]][2, 1]
func.func @reshape_that_is_copied(%x: tensor<3x2xf32>) -> tensor<3xf32> {
  %0 = topos.permute %x order [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  %1 = topos.reshape %0 shape [3, 2] : tensor<2x3xf32> -> tensor<3x2xf32>
  %2 = topos.sum_along %1 axis 1 : tensor<3x2xf32> -> tensor<3xf32>
  return %2 : tensor<3xf32>
}

// CHECK-LABEL: @overlapping_fold
// CHECK: kernel.nest [3, 4] ordered 2 {
// CHECK: kernel.reload 0
func.func @overlapping_fold(%x: tensor<4x3xf32>) -> tensor<9xf32> {
  %0 = topos.fold %x axis 0 size 3 step 2 dilation 1 extent 9 : tensor<4x3xf32> -> tensor<9xf32>
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: @tiling_fold
// CHECK: kernel.nest [12] {
// CHECK-NOT: kernel.reload
// CHECK-NOT: kernel.nest
func.func @tiling_fold(%x: tensor<4x3xf32>) -> tensor<12xf32> {
  %0 = topos.fold %x axis 0 size 3 step 3 dilation 1 extent 12 : tensor<4x3xf32> -> tensor<12xf32>
  return %0 : tensor<12xf32>
}

// Reading the old row after the insertion would cost a copy of the whole tensor.
// CHECK-LABEL: @slice_of_what_is_updated
// CHECK: %[[ROW:.+]] = kernel.nest [8] {
// CHECK: kernel.store %{{.+}}, %arg0[1] at
// CHECK: kernel.load %[[ROW]][1]
func.func @slice_of_what_is_updated(%x: tensor<9x8xf32>, %y: tensor<8xf32>, %i: index)
    -> (tensor<9x8xf32>, tensor<8xf32>) {
  %old = tensor.extract_slice %x[%i, 0] [1, 8] [1, 1] : tensor<9x8xf32> to tensor<8xf32>
  %new = tensor.insert_slice %y into %x[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<9x8xf32>
  %0 = topos.neg %old : tensor<8xf32>
  return %new, %0 : tensor<9x8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @dynamic_extent
// CHECK: linalg.generic
// CHECK-NOT: kernel.nest
func.func @dynamic_extent(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = math.exp %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}
