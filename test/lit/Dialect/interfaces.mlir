// RUN: topos-opt %s --resolve-ranked-shaped-type-result-dims --inline | FileCheck %s

// CHECK-DAG: #[[COUNT:.*]] = affine_map<()[s0] -> ((s0 - 5) floordiv 3 + 1)>
// CHECK-DAG: #[[SUM:.*]] = affine_map<()[s0, s1] -> (s0 + s1 + 4)>

// CHECK-LABEL: @reify_formulas
// CHECK-NOT: topos
// CHECK-DAG: %[[WINDOWS:.*]] = affine.apply #[[COUNT]]
// CHECK-DAG: %[[JOINED:.*]] = affine.apply #[[SUM]]
// CHECK: return %[[WINDOWS]], %[[JOINED]]
func.func @reify_formulas(%x: tensor<?xf32>, %y: tensor<4xf32>) -> (index, index) {
  %c0 = arith.constant 0 : index
  %0 = topos.unfold %x axis 0 size 3 step 3 dilation 2 : tensor<?xf32> -> tensor<?x3xf32>
  %1 = topos.concat %x, %y, %x axis 0
      : tensor<?xf32>, tensor<4xf32>, tensor<?xf32> -> tensor<?xf32>
  %windows = tensor.dim %0, %c0 : tensor<?x3xf32>
  %joined = tensor.dim %1, %c0 : tensor<?xf32>
  return %windows, %joined : index, index
}

// CHECK-LABEL: @reify_through_a_selection
// CHECK-DAG: %[[ROWS:.*]] = tensor.dim %arg1, %c0
// CHECK-DAG: %[[COLUMNS:.*]] = tensor.dim %arg0, %c1
// CHECK: return %[[ROWS]], %[[COLUMNS]]
func.func @reify_through_a_selection(%table: tensor<5x?xf32>, %indices: tensor<?xi32>)
    -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %s = topos.selection %indices vocab 5 : tensor<?xi32> -> !topos.selection<?x5>
  %0 = topos.gather %table, %s : tensor<5x?xf32>, !topos.selection<?x5> -> tensor<?x?xf32>
  %rows = tensor.dim %0, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %0, %c1 : tensor<?x?xf32>
  return %rows, %columns : index, index
}

// CHECK-LABEL: @inlines
// CHECK-NEXT: topos.mul %arg0, %arg0
func.func @inlines(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @square(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

func.func private @square(%x: tensor<f32>) -> tensor<f32> {
  %0 = topos.mul %x, %x : tensor<f32>
  return %0 : tensor<f32>
}
