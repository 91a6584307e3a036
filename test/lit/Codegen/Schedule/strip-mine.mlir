// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize --topos-fuse -o %t
// RUN: topos-opt %t --topos-strip-mine='target=x86_64 cpu=x86-64-v3' | FileCheck %s
// RUN: topos-opt %t --topos-strip-mine='target=x86_64 cpu=x86-64-v3 numerics=exact' \
// RUN:   | FileCheck %s --check-prefix=EXACT --implicit-check-not=topos_kernel.range

!rows = tensor<512x4xf32>
!columns = tensor<4x512xf32>
!wide = tensor<512x512xf32>
!mask = tensor<512x512xi1>
!row = tensor<512xf32>

// CHECK-LABEL: @a_remainder
// CHECK: topos_kernel.launch blocks 8
// CHECK:   topos_kernel.nest [64, 512, 4]
// CHECK: topos_kernel.nest [9, 512, 4]
// CHECK: topos_kernel.store {{.*}} + 512
func.func @a_remainder(%q: tensor<521x4xf32>, %k: !columns) -> tensor<521xf32> {
  %0 = topos.matmul %q, %k : tensor<521x4xf32>, !columns -> tensor<521x512xf32>
  %1 = topos.max_along %0 axis 1 : tensor<521x512xf32> -> tensor<521xf32>
  return %1 : tensor<521xf32>
}

// Strips that add to the same sums run in turn. `exact` goes on from the sum so far.
// CHECK-LABEL: @a_sum_over_rows
// CHECK-NOT: topos_kernel.launch
// CHECK: scf.for {{.*}} iter_args(%[[SUMS:.*]] = %
// CHECK:   %[[HELD:.*]] = topos_kernel.load %[[SUMS]][1, 0]
// CHECK:   %[[PART:.*]] = topos_kernel.reduce
// CHECK:   arith.addf %[[HELD]], %[[PART]]
// EXACT-LABEL: @a_sum_over_rows
// EXACT: scf.for {{.*}} iter_args(%[[SUMS:.*]] = %
// EXACT:   %[[HELD:.*]] = topos_kernel.load %[[SUMS]][1, 0]
// EXACT:   topos_kernel.carry %[[HELD]]
func.func @a_sum_over_rows(%q: !rows, %k: !columns) -> !row {
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = topos.sum_along %0 axis 0 : !wide -> !row
  return %1 : !row
}

// A masked point adds 0 whatever its score, so nothing needs a check.
// CHECK-LABEL: @masked
// CHECK: topos_kernel.launch blocks 8
// CHECK:   topos_kernel.nest [64, 4, 128, 4]
// CHECK:     topos_kernel.range [0, 1, 0, 0]
// CHECK:   topos_kernel.nest [64, 4, 128] ordered 2
// CHECK:     topos_kernel.range [0, 1, 0]
// CHECK-NOT: scf.for
func.func @masked(%q: !rows, %k: !columns, %seen: !mask) -> !row {
  %low = arith.constant dense<0xFF800000> : !wide
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = arith.select %seen, %0, %low : !mask, !wide
  %2 = math.exp %1 : !wide
  %3 = topos.sum_along %2 axis 1 : !wide -> !row
  return %3 : !row
}

// 0 times an infinity is NaN, so the strips run again in full unless `%v` is ordinary.
// CHECK-LABEL: @masked_weights
// CHECK: topos_kernel.launch blocks 8
// CHECK:   topos_kernel.range
// CHECK: arith.cmpf ugt
// CHECK: scf.for
// CHECK:   topos_kernel.launch blocks 8
func.func @masked_weights(%q: !rows, %k: !columns, %v: !rows, %seen: !mask) -> !rows {
  %low = arith.constant dense<0xFF800000> : !wide
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = arith.select %seen, %0, %low : !mask, !wide
  %2 = math.exp %1 : !wide
  %3 = topos.matmul %2, %v : !wide, !rows -> !rows
  return %3 : !rows
}

// A masked point adds -1.
// CHECK-LABEL: @masked_points_count
// CHECK: topos_kernel.launch blocks 8
// CHECK-NOT: topos_kernel.range
func.func @masked_points_count(%q: !rows, %k: !columns, %seen: !mask) -> !row {
  %low = arith.constant dense<0xFF800000> : !wide
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = arith.select %seen, %0, %low : !mask, !wide
  %2 = math.tanh %1 : !wide
  %3 = topos.sum_along %2 axis 1 : !wide -> !row
  return %3 : !row
}

// CHECK-LABEL: @masked_points_are_returned
// CHECK: topos_kernel.launch blocks 8
// CHECK-NOT: topos_kernel.range
func.func @masked_points_are_returned(%q: !rows, %k: !columns, %seen: !mask) -> !wide {
  %low = arith.constant dense<0xFF800000> : !wide
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = arith.select %seen, %0, %low : !mask, !wide
  return %1 : !wide
}

// CHECK-LABEL: @the_product_is_returned
// CHECK: topos_kernel.nest [512, 512, 4]
func.func @the_product_is_returned(%q: !rows, %k: !columns) -> (!wide, !row) {
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = topos.max_along %0 axis 1 : !wide -> !row
  return %0, %1 : !wide, !row
}

// CHECK-LABEL: @a_reader_needs_other_rows
// CHECK: topos_kernel.nest [512, 512, 4]
func.func @a_reader_needs_other_rows(%q: !rows, %k: !columns) -> !wide {
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = topos.permute %0 order [1, 0] : !wide -> !wide
  %2 = arith.addf %0, %1 : !wide
  return %2 : !wide
}

// CHECK-LABEL: @too_small
// CHECK: topos_kernel.nest [511, 512, 4]
func.func @too_small(%q: tensor<511x4xf32>, %k: !columns) -> tensor<511xf32> {
  %0 = topos.matmul %q, %k : tensor<511x4xf32>, !columns -> tensor<511x512xf32>
  %1 = topos.max_along %0 axis 1 : tensor<511x512xf32> -> tensor<511xf32>
  return %1 : tensor<511xf32>
}

// CHECK-LABEL: @one_row
// CHECK: topos_kernel.nest [40000000, 2]
func.func @one_row(%q: tensor<1x2xf32>, %k: tensor<2x40000000xf32>) -> tensor<1xf32> {
  %0 = topos.matmul %q, %k : tensor<1x2xf32>, tensor<2x40000000xf32> -> tensor<1x40000000xf32>
  %1 = topos.max_along %0 axis 1 : tensor<1x40000000xf32> -> tensor<1xf32>
  return %1 : tensor<1xf32>
}

// The last strip has fewer rows, and no nests of its own.
// CHECK-LABEL: @dynamic
// CHECK: topos_kernel.launch scaled
// CHECK:   %[[ROWS:.*]] = arith.minsi
// CHECK:   topos_kernel.nest [s0, s1, 4](%[[ROWS]], %[[COLUMNS:[a-z0-9]+]]
// CHECK:   topos_kernel.nest [s0, s1](%[[ROWS]], %[[COLUMNS]]
// CHECK-NOT: topos_kernel.nest
func.func @dynamic(%q: tensor<?x4xf32>, %k: tensor<4x?xf32>) -> tensor<?xf32> {
  %0 = topos.matmul %q, %k : tensor<?x4xf32>, tensor<4x?xf32> -> tensor<?x?xf32>
  %1 = topos.max_along %0 axis 1 : tensor<?x?xf32> -> tensor<?xf32>
  return %1 : tensor<?xf32>
}

// CHECK-LABEL: @one_dynamic_side
// CHECK-NOT: topos_kernel.launch
func.func @one_dynamic_side(%q: tensor<?x4xf32>, %k: !columns) -> tensor<?xf32> {
  %0 = topos.matmul %q, %k : tensor<?x4xf32>, !columns -> tensor<?x512xf32>
  %1 = topos.max_along %0 axis 1 : tensor<?x512xf32> -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
