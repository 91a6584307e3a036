// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize --topos-fuse \
// RUN:   --topos-recompute | FileCheck %s

!rows = tensor<512x8xf32>
!columns = tensor<8x512xf32>
!wide = tensor<512x512xf32>

// The maps on the way run again too.
// CHECK-LABEL: @a_chain
// CHECK: topos_kernel.nest [512, 512, 8]
// CHECK: arith.negf
// CHECK: topos_kernel.nest [512, 8, 512]
// CHECK: topos_kernel.nest [512, 512, 8]
// CHECK: arith.negf
func.func @a_chain(%q: !rows, %k: !columns) -> (!rows, !rows) {
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = arith.negf %0 : !wide
  %2 = topos.matmul %1, %q : !wide, !rows -> !rows
  %3 = topos.matmul %1, %2 : !wide, !rows -> !rows
  %4 = topos.map sin %2 : !rows
  %5 = topos.matmul %1, %4 : !wide, !rows -> !rows
  return %3, %5 : !rows, !rows
}

// Both readers can take the same strip.
// CHECK-LABEL: @one_phase
// CHECK: topos_kernel.nest [512, 512, 8]
// CHECK-NOT: topos_kernel.nest [512, 512, 8]
func.func @one_phase(%q: !rows, %k: !columns, %v: !rows) -> (!rows, !rows) {
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = topos.matmul %0, %q : !wide, !rows -> !rows
  %2 = topos.matmul %0, %v : !wide, !rows -> !rows
  return %1, %2 : !rows, !rows
}

// CHECK-LABEL: @costs_more_than_its_reader
// CHECK: topos_kernel.nest [512, 512, 8]
// CHECK-NOT: topos_kernel.nest [512, 512, 8]
func.func @costs_more_than_its_reader(%q: !rows, %k: !columns, %v: tensor<512x2xf32>)
    -> tensor<512x2xf32> {
  %0 = topos.matmul %q, %k : !rows, !columns -> !wide
  %1 = topos.matmul %0, %v : !wide, tensor<512x2xf32> -> tensor<512x2xf32>
  %2 = topos.matmul %0, %1 : !wide, tensor<512x2xf32> -> tensor<512x2xf32>
  return %2 : tensor<512x2xf32>
}

// CHECK-LABEL: @too_deep_to_be_wide
// CHECK: topos_kernel.nest [512, 512, 65]
// CHECK-NOT: topos_kernel.nest [512, 512, 65]
func.func @too_deep_to_be_wide(%q: tensor<512x65xf32>, %k: tensor<65x512xf32>) -> tensor<512x65xf32> {
  %0 = topos.matmul %q, %k : tensor<512x65xf32>, tensor<65x512xf32> -> !wide
  %1 = topos.matmul %0, %q : !wide, tensor<512x65xf32> -> tensor<512x65xf32>
  %2 = topos.matmul %0, %1 : !wide, tensor<512x65xf32> -> tensor<512x65xf32>
  return %2 : tensor<512x65xf32>
}
