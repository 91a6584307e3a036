// RUN: topos-opt %s --topos-assign-buffers --topos-simplify \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=memref.copy

// Each version is read, through a view, before it is updated.
// CHECK-LABEL: @chain
// CHECK-COUNT-2: memref.store %{{.+}}, %arg0[
func.func @chain(%x: tensor<2x2xf32>, %i: index) -> (tensor<2x2xf32> {topos.in_place = 0 : i64}) {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  %a = tensor.extract %flat[%i] : tensor<4xf32>
  %y = tensor.insert %a into %x[%i, %i] : tensor<2x2xf32>
  %b = tensor.extract %y[%i, %i] : tensor<2x2xf32>
  %z = tensor.insert %b into %y[%i, %i] : tensor<2x2xf32>
  return %z : tensor<2x2xf32>
}

// CHECK-LABEL: @view_is_read_later
// CHECK: %[[COPY:.+]] = memref.alloc
// CHECK: memref.copy %{{.+}}, %[[COPY]]
// CHECK: memref.load %[[COPY]]
func.func @view_is_read_later(%x: tensor<2x2xf32>, %i: index, %a: f32) -> (tensor<2x2xf32> {topos.in_place = 0 : i64}) {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  %y = tensor.insert %a into %x[%i, %i] : tensor<2x2xf32>
  %b = tensor.extract %flat[%i] : tensor<4xf32>
  %z = tensor.insert %b into %y[%i, %i] : tensor<2x2xf32>
  return %z : tensor<2x2xf32>
}

// The update is the last use of %x, but the next trip needs %x again.
// CHECK-LABEL: @updated_in_each_trip
// CHECK: %[[X:.+]] = memref.alloc
// CHECK: scf.for
// CHECK: %[[COPY:.+]] = memref.alloc
// CHECK: memref.copy %[[X]], %[[COPY]]
// CHECK: memref.store %{{.+}}, %[[COPY]]
func.func @updated_in_each_trip(%n: index, %a: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : tensor<4xf32>
  %x = linalg.fill ins(%a : f32) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%value = %a) -> f32 {
    %y = tensor.insert %value into %x[%i] : tensor<4xf32>
    %b = tensor.extract %y[%n] : tensor<4xf32>
    scf.yield %b : f32
  }
  return %last : f32
}

// The view is the only use of %x, which is not the function's to write.
// CHECK-LABEL: @view_of_an_argument
// CHECK: %[[COPY:.+]] = memref.alloc
// CHECK: memref.copy %{{.+}}, %[[COPY]]
func.func @view_of_an_argument(%x: tensor<2x2xf32>, %i: index, %j: index, %a: f32) -> f32 {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  %y = tensor.insert %a into %flat[%i] : tensor<4xf32>
  %b = tensor.extract %y[%j] : tensor<4xf32>
  return %b : f32
}

// The update is the only use of the branch's result, which may be %x.
// CHECK-LABEL: @result_of_a_branch
// CHECK: %[[EITHER:.+]] = scf.if
// CHECK: %[[COPY:.+]] = memref.alloc
// CHECK: memref.copy %[[EITHER]], %[[COPY]]
// CHECK: memref.store %{{.+}}, %[[COPY]]
func.func @result_of_a_branch(%x: tensor<4xf32>, %y: tensor<4xf32>, %c: i1, %i: index, %j: index, %a: f32) -> f32 {
  %either = scf.if %c -> tensor<4xf32> {
    scf.yield %x : tensor<4xf32>
  } else {
    scf.yield %y : tensor<4xf32>
  }
  %z = tensor.insert %a into %either[%i] : tensor<4xf32>
  %b = tensor.extract %z[%j] : tensor<4xf32>
  return %b : f32
}
