// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize --topos-fuse \
// RUN:   | FileCheck %s

// CHECK-LABEL: @chain_joins_its_reduction
// CHECK: kernel.nest [8, 16] ordered 1 {
// CHECK: math.exp
// CHECK-NOT: math.exp
// CHECK-NOT: kernel.nest
func.func @chain_joins_its_reduction(%x: tensor<8x16xf32>) -> tensor<8xf32> {
  %0 = topos.map exp %x : tensor<8x16xf32>
  %1 = topos.mul %0, %0 : tensor<8x16xf32>
  %2 = topos.add %1, %0 : tensor<8x16xf32>
  %3 = topos.sum_along %2 axis 1 : tensor<8x16xf32> -> tensor<8xf32>
  return %3 : tensor<8xf32>
}

// CHECK-LABEL: @cheap_is_recomputed
// CHECK-COUNT-2: arith.negf
func.func @cheap_is_recomputed(%x: tensor<8x16xf32>) -> (tensor<8xf32>, tensor<16xf32>) {
  %0 = topos.neg %x : tensor<8x16xf32>
  %1 = topos.sum_along %0 axis 1 : tensor<8x16xf32> -> tensor<8xf32>
  %2 = topos.sum_along %0 axis 0 : tensor<8x16xf32> -> tensor<16xf32>
  return %1, %2 : tensor<8xf32>, tensor<16xf32>
}

// CHECK-LABEL: @costly_is_stored
// CHECK: math.erf
// CHECK-NOT: math.erf
func.func @costly_is_stored(%x: tensor<8x16xf32>) -> (tensor<8xf32>, tensor<16xf32>) {
  %0 = topos.map erf %x : tensor<8x16xf32>
  %1 = topos.sum_along %0 axis 1 : tensor<8x16xf32> -> tensor<8xf32>
  %2 = topos.sum_along %0 axis 0 : tensor<8x16xf32> -> tensor<16xf32>
  return %1, %2 : tensor<8xf32>, tensor<16xf32>
}

// CHECK-LABEL: @nothing_enters_a_matmul
// CHECK: kernel.nest [64] {
// CHECK: arith.negf
// CHECK: kernel.nest [8, 8, 8] ordered 1 {
// CHECK-NOT: arith.negf
func.func @nothing_enters_a_matmul(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = topos.neg %x : tensor<8x8xf32>
  %1 = topos.matmul %0, %x : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}
