// RUN: topos-opt %s --convert-topos-to-linalg \
// RUN:   | FileCheck %s --implicit-check-not='= topos.' --implicit-check-not=fastmath

!v = tensor<3xf32>

// CHECK-LABEL: @one_generic_per_op
// CHECK: %[[ONE:.*]] = arith.constant dense<1.000000e+00> : tensor<3xf32>
// CHECK: %[[EMPTY:.*]] = tensor.empty()
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[ONE]] : {{.*}}) outs(%[[EMPTY]]
// CHECK: arith.addf
// CHECK: arith.subf
// CHECK: arith.mulf
// CHECK: arith.divf
// CHECK: math.powf
// CHECK: arith.maximumf {{.*}} {topos.first_wins}
// CHECK: arith.cmpf oge
// CHECK: arith.negf
// CHECK: linalg.generic {{.*}} {topos.detached}
// CHECK: arith.cmpf une
// CHECK: arith.select
func.func @one_generic_per_op(%x: !v) -> !v {
  %one = topos.leaf dense<1.0> : !v
  %0 = topos.add %x, %one : !v
  %1 = topos.sub %0, %x : !v
  %2 = topos.mul %1, %x : !v
  %3 = topos.div %2, %x : !v
  %4 = topos.powf %3, %x : !v
  %5 = topos.maximum %4, %x : !v
  %6 = topos.step %5, %x : !v
  %7 = topos.neg %6 : !v
  %8 = topos.detach %7 : !v
  %9 = topos.where %8, %x, %one : !v
  return %9 : !v
}

// CHECK-LABEL: @maps
// CHECK: math.exp %
// CHECK: math.log %
// CHECK: math.sqrt
// CHECK: math.tanh
// CHECK: math.sin
// CHECK: math.cos
// CHECK: math.log1p
// CHECK: math.expm1
// CHECK: math.erf
func.func @maps(%x: !v) -> !v {
  %0 = topos.map exp %x : !v
  %1 = topos.map ln %0 : !v
  %2 = topos.map sqrt %1 : !v
  %3 = topos.map tanh %2 : !v
  %4 = topos.map sin %3 : !v
  %5 = topos.map cos %4 : !v
  %6 = topos.map log1p %5 : !v
  %7 = topos.map expm1 %6 : !v
  %8 = topos.map erf %7 : !v
  return %8 : !v
}

// CHECK-LABEL: @erf_derivative_rounds_once
// CHECK: arith.extf {{.*}} to f32
// CHECK-NOT: bf16
// CHECK: math.exp {{.*}} : f32
// CHECK-NOT: bf16
// CHECK: arith.truncf
func.func @erf_derivative_rounds_once(%x: tensor<3xbf16>) -> tensor<3xbf16> {
  %0 = topos.map erf_derivative %x : tensor<3xbf16>
  return %0 : tensor<3xbf16>
}

// CHECK-LABEL: @narrows_through_f32
// CHECK: arith.truncf {{.*}} : f64 to f32
// CHECK-NEXT: arith.truncf {{.*}} : f32 to bf16
func.func @narrows_through_f32(%x: tensor<f64>) -> tensor<bf16> {
  %0 = topos.convert %x : tensor<f64> -> tensor<bf16>
  return %0 : tensor<bf16>
}

// CHECK-LABEL: @unsigned(%arg0: tensor<3xi8>) -> (tensor<3xi1>, tensor<3xi8>)
// CHECK-NOT: unrealized_conversion_cast
// CHECK: arith.constant dense<-56> : tensor<3xi8>
// CHECK: arith.cmpi ult
// CHECK: arith.uitofp
// CHECK: arith.fptoui
// CHECK-COUNT-3: arith.select
// CHECK-NOT: unrealized_conversion_cast
func.func @unsigned(%x: tensor<3xui8>) -> (tensor<3xi1>, tensor<3xui8>) {
  %limit = topos.leaf dense<200> : tensor<3xui8>
  %0 = topos.compare lt %x, %limit : tensor<3xui8>, tensor<3xui8> -> tensor<3xi1>
  %1 = topos.convert %x : tensor<3xui8> -> !v
  %2 = topos.convert %1 : !v -> tensor<3xui8>
  return %0, %2 : tensor<3xi1>, tensor<3xui8>
}

// CHECK-LABEL: @random
// CHECK: linalg.index 0
// CHECK-COUNT-20: arith.muli {{.*}} : i64
// CHECK: arith.sitofp
func.func @random(%key: tensor<2xi32>) -> !v {
  %0 = topos.random %key shape [3] : tensor<2xi32> -> !v
  return %0 : !v
}
