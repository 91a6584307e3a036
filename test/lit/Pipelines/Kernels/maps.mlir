// RUN: topos-opt %s -split-input-file --topos-to-affine='target=x86_64 cpu=haswell' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST
// RUN: topos-opt %s -split-input-file --topos-to-affine='target=x86_64 cpu=haswell numerics=exact' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT

// The user's multiply and add are never contracted.
// CHECK-LABEL: @remainder
// CHECK: affine.for %{{.+}} = 0 to 96 step 8
// CHECK: arith.mulf {{.*}} : vector<8xf32>
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK: arith.constant dense<[true, true, true, false, false, false, false, false]>
// CHECK: vector.maskedload
// CHECK: vector.store {{.*}} vector<2xf32>
// CHECK: memref.store
func.func @remainder(%x: tensor<99xf32>) -> tensor<99xf32> {
  %0 = topos.mul %x, %x : tensor<99xf32>
  %1 = topos.add %0, %x : tensor<99xf32>
  return %1 : tensor<99xf32>
}

// -----

// CHECK-LABEL: @sum
// FAST: iter_args({{.*}}) -> (vector<4xf64>, vector<4xf64>, vector<4xf64>, vector<4xf64>)
// EXACT: iter_args({{.*}}) -> (f64)
func.func @sum(%x: tensor<512xf64>) -> tensor<f64> {
  %0 = topos.sum %x : tensor<512xf64> -> tensor<f64>
  return %0 : tensor<f64>
}

// -----

// Vectors across the results reorder nothing.
// CHECK-LABEL: @column_sums
// CHECK: affine.for %{{.+}} = 0 to 100 iter_args({{.*}}) -> (vector<8xf32>, vector<8xf32>)
func.func @column_sums(%x: tensor<100x16xf32>) -> tensor<16xf32> {
  %0 = topos.sum_along %x axis 0 : tensor<100x16xf32> -> tensor<16xf32>
  return %0 : tensor<16xf32>
}

// -----

// CHECK-LABEL: @transpose
// CHECK-NOT: vector.gather
// CHECK-COUNT-24: vector.shuffle
// CHECK-NOT: vector.gather
func.func @transpose(%x: tensor<64x32xf32>) -> tensor<32x64xf32> {
  %0 = topos.permute %x order [1, 0] : tensor<64x32xf32> -> tensor<32x64xf32>
  return %0 : tensor<32x64xf32>
}

// -----

// The zeros in unused lanes would trap.
// CHECK-LABEL: @integer_division
// CHECK: arith.divsi {{.*}} : i32
func.func @integer_division(%a: tensor<9xi32>, %b: tensor<9xi32>) -> tensor<9xi32> {
  %0 = arith.divsi %a, %b : tensor<9xi32>
  return %0 : tensor<9xi32>
}

// -----

// CHECK-LABEL: @dynamic_extent
// CHECK: affine.for
// CHECK: math.exp {{.*}} : vector<
// CHECK: vector.maskedload
// CHECK: vector.maskedstore
func.func @dynamic_extent(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = math.exp %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}
