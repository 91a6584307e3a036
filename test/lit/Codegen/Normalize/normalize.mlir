// RUN: topos-opt %s --topos-normalize | topos-opt | FileCheck %s

// CHECK-LABEL: @views_become_strides
// CHECK: topos_kernel.nest [5, 3, 4] {
// CHECK-NEXT: topos_kernel.load %arg0[0, 1, 6] + 2
// CHECK-NOT: topos_kernel.nest
func.func @views_become_strides(%arg0: tensor<4x6xf32>) -> tensor<5x3x4xf32> {
  %extracted_slice = tensor.extract_slice %arg0[0, 2] [4, 3] [1, 1] : tensor<4x6xf32> to tensor<4x3xf32>
  %0 = tensor.empty() : tensor<3x4xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice : tensor<4x3xf32>) outs(%0 : tensor<3x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<3x4xf32>
  %2 = tensor.empty() : tensor<5x3x4xf32>
  %3 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<3x4xf32>) outs(%2 : tensor<5x3x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<5x3x4xf32>
  %4 = tensor.empty() : tensor<5x3x4xf32>
  %5 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%3 : tensor<5x3x4xf32>) outs(%4 : tensor<5x3x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %6 = arith.negf %in : f32
    linalg.yield %6 : f32
  } -> tensor<5x3x4xf32>
  return %5 : tensor<5x3x4xf32>
}

// The merging reshapes split the matmul's loops, and no window is ever copied.
// CHECK-LABEL: @convolution
// CHECK: topos_kernel.nest [2, 8, 5, 4, 3] ordered 2 {
// CHECK: topos_kernel.load %arg0[40, 1, 0, 10, 1]
// CHECK-NOT: topos_kernel.nest
func.func @convolution(%arg0: tensor<2x4x10xf32>, %arg1: tensor<12x5xf32>) -> tensor<16x5xf32> {
  %cst = arith.constant -0.000000e+00 : f32
  %0 = tensor.empty() : tensor<2x4x8x3xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2 + d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x4x10xf32>) outs(%0 : tensor<2x4x8x3xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<2x4x8x3xf32>
  %2 = tensor.empty() : tensor<2x8x4x3xf32>
  %3 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d2, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%1 : tensor<2x4x8x3xf32>) outs(%2 : tensor<2x8x4x3xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<2x8x4x3xf32>
  %collapsed = tensor.collapse_shape %3 [[0, 1], [2, 3]] : tensor<2x8x4x3xf32> into tensor<16x12xf32>
  %4 = tensor.empty() : tensor<16x5xf32>
  %5 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%cst : f32) outs(%4 : tensor<16x5xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<16x5xf32>
  %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%collapsed, %arg1 : tensor<16x12xf32>, tensor<12x5xf32>) outs(%5 : tensor<16x5xf32>) {
  ^bb0(%in: f32, %in_0: f32, %out: f32):
    %7 = arith.mulf %in, %in_0 : f32
    %8 = arith.addf %out, %7 : f32
    linalg.yield %8 : f32
  } -> tensor<16x5xf32>
  return %6 : tensor<16x5xf32>
}

// Rows of 2 straddle the rows of 3, so no strides can express this.
// CHECK-LABEL: @reshape_that_is_copied
// CHECK: %[[COPY:.+]] = topos_kernel.nest [2, 3] {
// CHECK: topos_kernel.nest [3, 2] ordered 1 {
// CHECK: topos_kernel.load %[[COPY]][2, 1]
func.func @reshape_that_is_copied(%arg0: tensor<3x2xf32>) -> tensor<3xf32> {
  %cst = arith.constant -0.000000e+00 : f32
  %0 = tensor.empty() : tensor<2x3xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<3x2xf32>) outs(%0 : tensor<2x3xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<2x3xf32>
  %collapsed = tensor.collapse_shape %1 [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %expanded = tensor.expand_shape %collapsed [[0, 1]] output_shape [3, 2] : tensor<6xf32> into tensor<3x2xf32>
  %2 = tensor.empty() : tensor<3xf32>
  %3 = linalg.generic {indexing_maps = [affine_map<(d0) -> ()>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%cst : f32) outs(%2 : tensor<3xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<3xf32>
  %4 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]} ins(%expanded : tensor<3x2xf32>) outs(%3 : tensor<3xf32>) {
  ^bb0(%in: f32, %out: f32):
    %5 = arith.addf %out, %in : f32
    linalg.yield %5 : f32
  } -> tensor<3xf32>
  return %4 : tensor<3xf32>
}

// CHECK-LABEL: @overlapping_fold
// CHECK: topos_kernel.nest [3, 4] ordered 2 {
// CHECK: topos_kernel.reload 0
func.func @overlapping_fold(%arg0: tensor<4x3xf32>) -> tensor<9xf32> {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<9xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> ()>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%cst : f32) outs(%0 : tensor<9xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<9xf32>
  %2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d1 * 2 + d0)>], iterator_types = ["reduction", "reduction"]} ins(%arg0 : tensor<4x3xf32>) outs(%1 : tensor<9xf32>) {
  ^bb0(%in: f32, %out: f32):
    %3 = arith.addf %out, %in : f32
    linalg.yield %3 : f32
  } -> tensor<9xf32>
  return %2 : tensor<9xf32>
}

// CHECK-LABEL: @tiling_fold
// CHECK: topos_kernel.nest [12] {
// CHECK-NOT: topos_kernel.reload
// CHECK-NOT: topos_kernel.nest
func.func @tiling_fold(%arg0: tensor<4x3xf32>) -> tensor<12xf32> {
  %cst = arith.constant 0.000000e+00 : f32
  %0 = tensor.empty() : tensor<12xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> ()>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%cst : f32) outs(%0 : tensor<12xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<12xf32>
  %2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d1 * 3 + d0)>], iterator_types = ["reduction", "reduction"]} ins(%arg0 : tensor<4x3xf32>) outs(%1 : tensor<12xf32>) {
  ^bb0(%in: f32, %out: f32):
    %3 = arith.addf %out, %in : f32
    linalg.yield %3 : f32
  } -> tensor<12xf32>
  return %2 : tensor<12xf32>
}

// Reading the old row after the insertion would cost a copy of the whole tensor.
// CHECK-LABEL: @slice_of_what_is_updated
// CHECK: %[[ROW:.+]] = topos_kernel.nest [8] {
// CHECK: topos_kernel.store %{{.+}}, %arg0[1] at
// CHECK: topos_kernel.load %[[ROW]][1]
func.func @slice_of_what_is_updated(%arg0: tensor<9x8xf32>, %arg1: tensor<8xf32>, %arg2: index) -> (tensor<9x8xf32>, tensor<8xf32>) {
  %extracted_slice = tensor.extract_slice %arg0[%arg2, 0] [1, 8] [1, 1] : tensor<9x8xf32> to tensor<8xf32>
  %inserted_slice = tensor.insert_slice %arg1 into %arg0[%arg2, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<9x8xf32>
  %0 = tensor.empty() : tensor<8xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%extracted_slice : tensor<8xf32>) outs(%0 : tensor<8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %2 = arith.negf %in : f32
    linalg.yield %2 : f32
  } -> tensor<8xf32>
  return %inserted_slice, %1 : tensor<9x8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @dynamic_extent
// CHECK: %[[N:.*]] = tensor.dim %arg0
// CHECK: topos_kernel.nest [s0](%[[N]])
func.func @dynamic_extent(%arg0: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg0 : tensor<?xf32>) outs(%arg0 : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = math.exp %in : f32
    linalg.yield %1 : f32
  } -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
