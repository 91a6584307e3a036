// RUN: topos-opt %s --topos-decompose | FileCheck %s

// CHECK-LABEL: @named_and_elementwise
// CHECK-COUNT-2: linalg.generic
// CHECK-NOT: linalg.matmul
func.func @named_and_elementwise(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = math.exp %a : tensor<4x4xf32>
  %1 = linalg.matmul ins(%0, %a : tensor<4x4xf32>, tensor<4x4xf32>)
      outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// CHECK-LABEL: @pad_and_concat
// CHECK-NOT: tensor.pad
// CHECK-COUNT-3: tensor.insert_slice
// CHECK-NOT: tensor.concat
func.func @pad_and_concat(%a: tensor<4xf32>, %fill: f32) -> tensor<11xf32> {
  %0 = tensor.pad %a low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<4xf32> to tensor<7xf32>
  %1 = tensor.concat dim(0) %0, %a : (tensor<7xf32>, tensor<4xf32>) -> tensor<11xf32>
  return %1 : tensor<11xf32>
}

// CHECK-LABEL: @gather
// CHECK: linalg.generic
// CHECK: %[[ROW:.+]] = tensor.extract %arg1
// CHECK: tensor.extract %arg0[%[[ROW]],
func.func @gather(%table: tensor<5x3xf32>, %rows: tensor<2x1xindex>) -> tensor<2x3xf32> {
  %0 = tensor.gather %table[%rows] gather_dims([0])
      : (tensor<5x3xf32>, tensor<2x1xindex>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// Nothing is filled, and each half still has +0 added, which changes -0.
// CHECK-LABEL: @disjoint_pads
// CHECK: %[[EMPTY:.+]] = tensor.empty() : tensor<8xf32>
// CHECK: arith.addf
// CHECK: %[[LOW:.+]] = tensor.insert_slice %{{.+}} into %[[EMPTY]][0]
// CHECK: arith.addf
// CHECK: %[[BOTH:.+]] = tensor.insert_slice %{{.+}} into %[[LOW]][4]
// CHECK: return %[[BOTH]]
func.func @disjoint_pads(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %0 = tensor.insert_slice %a into %zeros[0] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %1 = tensor.insert_slice %b into %zeros[4] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %2 = arith.addf %0, %1 : tensor<8xf32>
  return %2 : tensor<8xf32>
}

// CHECK-LABEL: @overlapping_pads
// CHECK: %[[SUM:.+]] = linalg.generic {{.*}} : tensor<8xf32>, tensor<8xf32>)
// CHECK: return %[[SUM]]
func.func @overlapping_pads(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %0 = tensor.insert_slice %a into %zeros[0] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %1 = tensor.insert_slice %b into %zeros[3] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %2 = arith.addf %0, %1 : tensor<8xf32>
  return %2 : tensor<8xf32>
}

// CHECK-LABEL: @pads_into_a_dynamic_type
// CHECK: %[[SUM:.+]] = linalg.generic
// CHECK: return %[[SUM]]
func.func @pads_into_a_dynamic_type(%a: tensor<4xf32>, %out: tensor<?xf32>) -> tensor<?xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %0 = tensor.insert_slice %a into %zeros[0] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %1 = tensor.insert_slice %a into %zeros[4] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %2 = linalg.add ins(%0, %1 : tensor<8xf32>, tensor<8xf32>) outs(%out : tensor<?xf32>)
      -> tensor<?xf32>
  return %2 : tensor<?xf32>
}
