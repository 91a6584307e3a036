// RUN: topos-opt %s | topos-opt | FileCheck %s
// RUN: topos-opt %s --mlir-print-op-generic | topos-opt | FileCheck %s
// RUN: topos-opt %s --emit-bytecode | topos-opt | FileCheck %s

// CHECK-LABEL: @sources
func.func @sources(%key: tensor<2xi32>) {
  // CHECK-NEXT: topos.leaf dense<[1.000000e+00, 2.500000e+00]> : tensor<2xbf16>
  %0 = topos.leaf dense<[1.000000e+00, 2.500000e+00]> : tensor<2xbf16>
  // CHECK-NEXT: topos.leaf {tag} dense<200> : tensor<ui8>
  %1 = topos.leaf {tag} dense<200> : tensor<ui8>
  // CHECK-NEXT: topos.random %arg0 shape [2, 3] : tensor<2xi32> -> tensor<2x3xf32>
  %2 = topos.random %key shape [2, 3] : tensor<2xi32> -> tensor<2x3xf32>
  // CHECK-NEXT: topos.random %arg0 shape [] : tensor<2xi32> -> tensor<ui64>
  %3 = topos.random %key shape [] : tensor<2xi32> -> tensor<ui64>
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %mask: tensor<2x3xi1>, %n: tensor<i64>) {
  // CHECK-NEXT: topos.add %arg0, %arg1 : tensor<2x3xf32>
  %0 = topos.add %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.sub %arg0, %arg1 : tensor<2x3xf32>
  %1 = topos.sub %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.mul %arg0, %arg1 : tensor<2x3xf32>
  %2 = topos.mul %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.div %arg0, %arg1 : tensor<2x3xf32>
  %3 = topos.div %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.powf %arg0, %arg1 : tensor<2x3xf32>
  %4 = topos.powf %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.maximum %arg0, %arg1 : tensor<2x3xf32>
  %5 = topos.maximum %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.step %arg0, %arg1 : tensor<2x3xf32>
  %6 = topos.step %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.neg %arg3 : tensor<i64>
  %7 = topos.neg %n : tensor<i64>
  // CHECK-NEXT: topos.map exp %arg0 : tensor<2x3xf32>
  %8 = topos.map exp %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map ln %arg0 : tensor<2x3xf32>
  %9 = topos.map ln %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map sqrt %arg0 : tensor<2x3xf32>
  %10 = topos.map sqrt %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map tanh %arg0 : tensor<2x3xf32>
  %11 = topos.map tanh %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map sin %arg0 : tensor<2x3xf32>
  %12 = topos.map sin %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map cos %arg0 : tensor<2x3xf32>
  %13 = topos.map cos %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map log1p %arg0 : tensor<2x3xf32>
  %14 = topos.map log1p %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map expm1 %arg0 : tensor<2x3xf32>
  %15 = topos.map expm1 %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map erf %arg0 : tensor<2x3xf32>
  %16 = topos.map erf %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.map erf_derivative %arg0 : tensor<2x3xf32>
  %17 = topos.map erf_derivative %a : tensor<2x3xf32>
  // CHECK-NEXT: topos.compare eq %arg0, %arg1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %18 = topos.compare eq %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  // CHECK-NEXT: topos.compare ne %arg0, %arg1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %19 = topos.compare ne %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  // CHECK-NEXT: topos.compare lt %arg0, %arg1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %20 = topos.compare lt %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  // CHECK-NEXT: topos.compare le %arg0, %arg1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %21 = topos.compare le %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  // CHECK-NEXT: topos.compare gt %arg0, %arg1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %22 = topos.compare gt %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  // CHECK-NEXT: topos.compare ge %arg0, %arg1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %23 = topos.compare ge %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  // CHECK-NEXT: topos.where %arg0, %arg0, %arg1 : tensor<2x3xf32>
  %24 = topos.where %a, %a, %b : tensor<2x3xf32>
  // CHECK-NEXT: topos.where %arg2, %arg0, %arg1 : (tensor<2x3xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %25 = topos.where %mask, %a, %b : (tensor<2x3xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: topos.convert %arg0 : tensor<2x3xf32> -> tensor<2x3xf16>
  %26 = topos.convert %a : tensor<2x3xf32> -> tensor<2x3xf16>
  // CHECK-NEXT: topos.detach %arg0 {tag} : tensor<2x3xf32>
  %27 = topos.detach %a {tag} : tensor<2x3xf32>
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) {
  // CHECK-NEXT: topos.matmul %arg0, %arg1 : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
  %0 = topos.matmul %x, %w : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
  // CHECK-NEXT: topos.sum %arg0 : tensor<2x3xf32> -> tensor<f32>
  %1 = topos.sum %x : tensor<2x3xf32> -> tensor<f32>
  // CHECK-NEXT: topos.sum_along %arg0 axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  %2 = topos.sum_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  // CHECK-NEXT: topos.max_along %arg0 axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  %3 = topos.max_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  // CHECK-NEXT: topos.logsumexp %arg0 axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  %4 = topos.logsumexp %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  // CHECK-NEXT: topos.argmax_along %arg0 axis 0 : tensor<2x3xf32> -> tensor<3xi64>
  %5 = topos.argmax_along %x axis 0 : tensor<2x3xf32> -> tensor<3xi64>
  // CHECK-NEXT: topos.log_softmax %arg0 axis 1 : tensor<2x3xf32>
  %6 = topos.log_softmax %x axis 1 : tensor<2x3xf32>
  return
}

// CHECK-LABEL: @views
func.func @views(%x: tensor<2x3xf32>, %one: tensor<1x1xf32>) {
  // CHECK-NEXT: topos.broadcast %arg1 shape [2, 3] : tensor<1x1xf32> -> tensor<2x3xf32>
  %0 = topos.broadcast %one shape [2, 3] : tensor<1x1xf32> -> tensor<2x3xf32>
  // CHECK-NEXT: topos.broadcast_along %arg0 axis 2 extent 4 : tensor<2x3xf32> -> tensor<2x3x4xf32>
  %1 = topos.broadcast_along %x axis 2 extent 4 : tensor<2x3xf32> -> tensor<2x3x4xf32>
  // CHECK-NEXT: topos.reshape %arg1 shape [] : tensor<1x1xf32> -> tensor<f32>
  %2 = topos.reshape %one shape [] : tensor<1x1xf32> -> tensor<f32>
  // CHECK-NEXT: topos.permute %arg0 order [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %3 = topos.permute %x order [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  // CHECK-NEXT: topos.concat %arg0, %arg0 axis 0 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<4x3xf32>
  %4 = topos.concat %x, %x axis 0 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<4x3xf32>
  return
}

// CHECK-LABEL: @windows
func.func @windows(%x: tensor<8xf32>, %part: tensor<3xf32>, %w: tensor<2x3xf32>, %start: tensor<i32>, %i: index) {
  // CHECK-NEXT: topos.narrow %arg0 axis 0 start 1 len 3 : tensor<8xf32> -> tensor<3xf32>
  %0 = topos.narrow %x axis 0 start 1 len 3 : tensor<8xf32> -> tensor<3xf32>
  // CHECK-NEXT: topos.pad %arg1 axis 0 start 1 full_extent 8 : tensor<3xf32> -> tensor<8xf32>
  %1 = topos.pad %part axis 0 start 1 full_extent 8 : tensor<3xf32> -> tensor<8xf32>
  // CHECK-NEXT: topos.narrow_at %arg0, %arg3 axis 0 len 3 : tensor<8xf32>, tensor<i32> -> tensor<3xf32>
  %2 = topos.narrow_at %x, %start axis 0 len 3 : tensor<8xf32>, tensor<i32> -> tensor<3xf32>
  // CHECK-NEXT: topos.update_at %arg0, %arg1, %arg4 axis 0 : tensor<8xf32>, tensor<3xf32>, index -> tensor<8xf32>
  %3 = topos.update_at %x, %part, %i axis 0 : tensor<8xf32>, tensor<3xf32>, index -> tensor<8xf32>
  // CHECK-NEXT: topos.unfold %arg0 axis 0 size 3 step 3 dilation 2 : tensor<8xf32> -> tensor<2x3xf32>
  %4 = topos.unfold %x axis 0 size 3 step 3 dilation 2 : tensor<8xf32> -> tensor<2x3xf32>
  // CHECK-NEXT: topos.fold %arg2 axis 0 size 3 step 3 dilation 2 extent 8 : tensor<2x3xf32> -> tensor<8xf32>
  %5 = topos.fold %w axis 0 size 3 step 3 dilation 2 extent 8 : tensor<2x3xf32> -> tensor<8xf32>
  return
}

// CHECK-LABEL: @rows
func.func @rows(%indices: tensor<4xi32>, %s: !topos.selection<4x2>, %table: tensor<2x3xf32>, %rows: tensor<4xf32>) {
  // CHECK-NEXT: topos.selection %arg0 vocab 5 : tensor<4xi32> -> !topos.selection<4x5>
  %0 = topos.selection %indices vocab 5 : tensor<4xi32> -> !topos.selection<4x5>
  // CHECK-NEXT: topos.one_hot %arg1 : !topos.selection<4x2> -> tensor<4x2xf64>
  %1 = topos.one_hot %s : !topos.selection<4x2> -> tensor<4x2xf64>
  // CHECK-NEXT: topos.gather %arg2, %arg1 : tensor<2x3xf32>, !topos.selection<4x2> -> tensor<4x3xf32>
  %2 = topos.gather %table, %s : tensor<2x3xf32>, !topos.selection<4x2> -> tensor<4x3xf32>
  // CHECK-NEXT: topos.scatter %arg3, %arg1 : tensor<4xf32>, !topos.selection<4x2> -> tensor<2xf32>
  %3 = topos.scatter %rows, %s : tensor<4xf32>, !topos.selection<4x2> -> tensor<2xf32>
  return
}

// CHECK-LABEL: @generic
func.func @generic(%any: tensor<*xf32>, %some: tensor<?x3xf32>, %all: tensor<2x3xf32>, %s: !topos.selection<?x?>) {
  // CHECK-NEXT: topos.add %arg0, %arg0 : tensor<*xf32>
  %0 = topos.add %any, %any : tensor<*xf32>
  // CHECK-NEXT: topos.mul %arg1, %arg2 : (tensor<?x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  %1 = topos.mul %some, %all : (tensor<?x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  // CHECK-NEXT: topos.gather %arg1, %arg3 : tensor<?x3xf32>, !topos.selection<?x?> -> tensor<?x3xf32>
  %2 = topos.gather %some, %s : tensor<?x3xf32>, !topos.selection<?x?> -> tensor<?x3xf32>
  return
}

// CHECK-LABEL: @sizes
func.func @sizes(%x: tensor<?x3xf32>, %n: index, %k: index) {
  // CHECK-NEXT: topos.reshape %arg0 shape [%arg1, 1, %arg2] : tensor<?x3xf32> -> tensor<?x1x?xf32>
  %0 = topos.reshape %x shape [%n, 1, %k] : tensor<?x3xf32> -> tensor<?x1x?xf32>
  // CHECK-NEXT: topos.expect %arg0 shape [%arg1, 3] : tensor<?x3xf32> -> tensor<?x3xf32>
  %1 = topos.expect %x shape [%n, 3] : tensor<?x3xf32> -> tensor<?x3xf32>
  // CHECK-NEXT: topos.narrow %arg0 axis 0 start %arg2 len %arg1 :
  %2 = topos.narrow %x axis 0 start %k len %n : tensor<?x3xf32> -> tensor<?x3xf32>
  // CHECK-NEXT: topos.pad %arg0 axis 1 start 2 full_extent %arg1 :
  %3 = topos.pad %x axis 1 start 2 full_extent %n : tensor<?x3xf32> -> tensor<?x?xf32>
  // CHECK-NEXT: topos.iota extent %arg1 : tensor<?xi32>
  %4 = topos.iota extent %n : tensor<?xi32>
  // CHECK-NEXT: topos.selection %4 vocab %arg2 : tensor<?xi32> -> !topos.selection<?x?>
  %5 = topos.selection %4 vocab %k : tensor<?xi32> -> !topos.selection<?x?>
  return
}

// CHECK-LABEL: @requests
func.func @requests(%x: tensor<f32>) {
  // CHECK-NEXT: topos.grad @identity(%arg0) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %0:2 = topos.grad @identity(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  // CHECK-NEXT: topos.vjp @identity(%arg0) wrt [0] seeds(%arg0) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %1:2 = topos.vjp @identity(%x) wrt [0] seeds(%x) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  // CHECK-NEXT: topos.jvp @identity(%arg0) wrt [0] tangents(%arg0) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %2:2 = topos.jvp @identity(%x) wrt [0] tangents(%x) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// CHECK: @identity(tensor<f32> {topos.parameter = "x"}) -> (tensor<f32> {topos.in_place = 0 : i64})
// CHECK-SAME: attributes {topos.custom_vjp = @rule}
func.func private @identity(tensor<f32> {topos.parameter = "x"}) -> (tensor<f32> {topos.in_place = 0})
    attributes {topos.custom_vjp = @rule}

// CHECK: @rule({{.*}}) -> (tensor<f32> {topos.unreached})
func.func private @rule(tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32> {topos.unreached})
