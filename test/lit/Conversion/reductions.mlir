// RUN: topos-opt %s --convert-topos-to-linalg --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=topos. --implicit-check-not=fastmath

!m = tensor<2x3xf32>

// CHECK-LABEL: @sums_start_from_minus_zero
// CHECK: %[[START:.*]] = arith.constant -0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[START]]
// CHECK: iterator_types = ["reduction", "reduction"]
// CHECK: iterator_types = ["reduction", "parallel"]
func.func @sums_start_from_minus_zero(%x: !m) -> (tensor<f32>, tensor<3xf32>) {
  %0 = topos.sum %x : !m -> tensor<f32>
  %1 = topos.sum_along %x axis 0 : !m -> tensor<3xf32>
  return %0, %1 : tensor<f32>, tensor<3xf32>
}

// CHECK-LABEL: @matmul_accumulates_in_f32
// CHECK: linalg.fill {{.*}} -> tensor<5x2x4xf32>
// CHECK: -> (d0, d1, d3)>, {{.*}} -> (d0, d3, d2)>, {{.*}} -> (d0, d1, d2)>]
// CHECK-SAME: ["parallel", "parallel", "parallel", "reduction"]
// CHECK-COUNT-2: arith.extf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK: linalg.generic
// CHECK: arith.truncf
func.func @matmul_accumulates_in_f32(%a: tensor<5x2x3xbf16>, %b: tensor<5x3x4xbf16>)
    -> tensor<5x2x4xbf16> {
  %0 = topos.matmul %a, %b : tensor<5x2x3xbf16>, tensor<5x3x4xbf16> -> tensor<5x2x4xbf16>
  return %0 : tensor<5x2x4xbf16>
}

// CHECK-LABEL: @signed_maxima
// CHECK: arith.constant -2147483648
// CHECK-COUNT-2: arith.maxsi
// CHECK: arith.cmpi eq
// CHECK: arith.minsi
func.func @signed_maxima(%x: tensor<3xi32>) -> (tensor<i32>, tensor<i64>) {
  %0 = topos.max_along %x axis 0 : tensor<3xi32> -> tensor<i32>
  %1 = topos.argmax_along %x axis 0 : tensor<3xi32> -> tensor<i64>
  return %0, %1 : tensor<i32>, tensor<i64>
}

// CHECK-LABEL: @maxima
// CHECK: arith.constant 0xFF800000
// CHECK-COUNT-2: arith.maximumf
// CHECK: linalg.index 1
// CHECK: arith.minsi
func.func @maxima(%x: !m) -> (tensor<2xf32>, tensor<2xi32>) {
  %0 = topos.max_along %x axis 1 : !m -> tensor<2xf32>
  %1 = topos.argmax_along %x axis 1 : !m -> tensor<2xi32>
  return %0, %1 : tensor<2xf32>, tensor<2xi32>
}

// CHECK-LABEL: @log_softmax_rounds_once
// CHECK: arith.maximumf
// CHECK-NOT: arith.truncf
// CHECK: math.exp {{.*}} : f32
// CHECK-NOT: arith.truncf
// CHECK: math.log {{.*}} : f32
// CHECK-COUNT-2: arith.subf {{.*}} : f32
// CHECK-NEXT: arith.truncf
func.func @log_softmax_rounds_once(%x: tensor<3xf16>) -> tensor<3xf16> {
  %0 = topos.log_softmax %x axis 0 : tensor<3xf16>
  return %0 : tensor<3xf16>
}

// CHECK-LABEL: @logsumexp_shifts_by_a_finite_maximum
// CHECK: arith.maximumf
// CHECK: math.absf
// CHECK: arith.select
// CHECK: math.exp
// CHECK: math.log
func.func @logsumexp_shifts_by_a_finite_maximum(%x: !m) -> tensor<2xf32> {
  %0 = topos.logsumexp %x axis 1 : !m -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
