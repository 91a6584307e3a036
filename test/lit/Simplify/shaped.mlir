// RUN: topos-opt %s --topos-simplify | FileCheck %s

// CHECK-LABEL: @extents
// CHECK-DAG: %[[THREE:.+]] = arith.constant 3 : index
// CHECK-DAG: %[[OUTER:.+]] = tensor.dim %arg0
// CHECK: return %arg1, %[[OUTER]], %[[THREE]]
func.func @extents(%x: tensor<?x?x3xf32>, %n: index) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %row = tensor.extract_slice %x[0, 0, 0] [1, %n, 3] [1, 1, 1]
      : tensor<?x?x3xf32> to tensor<?x3xf32>
  %negated = arith.negf %x : tensor<?x?x3xf32>
  %0 = tensor.dim %row, %c0 : tensor<?x3xf32>
  %1 = tensor.dim %negated, %c0 : tensor<?x?x3xf32>
  %2 = tensor.dim %x, %c2 : tensor<?x?x3xf32>
  return %0, %1, %2 : index, index, index
}

// CHECK-LABEL: @elements
// CHECK: %[[FOUR:.+]] = arith.constant 4 : i32
// CHECK-NEXT: return %arg1, %arg0, %arg1, %[[FOUR]]
func.func @elements(%a: i32, %b: i32, %i: index) -> (i32, i32, i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %list = tensor.from_elements %a, %a, %a, %b, %a, %a : tensor<2x3xi32>
  %0 = tensor.extract %list[%c1, %c0] : tensor<2x3xi32>
  %filled = linalg.fill ins(%a : i32) outs(%list : tensor<2x3xi32>) -> tensor<2x3xi32>
  %1 = tensor.extract %filled[%i, %i] : tensor<2x3xi32>
  %updated = tensor.insert %b into %filled[%i, %c1] : tensor<2x3xi32>
  %2 = tensor.extract %updated[%i, %c1] : tensor<2x3xi32>
  %table = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %3 = tensor.extract %table[%c1, %c0] : tensor<2x3xi32>
  return %0, %1, %2, %3 : i32, i32, i32, i32
}

// CHECK-LABEL: @slices
// CHECK-NEXT: %[[REVERSED:.+]] = tensor.extract_slice %arg0[3] [4] [-1]
// CHECK-NEXT: return %arg0, %[[REVERSED]], %arg1
func.func @slices(%x: tensor<4xf32>, %pair: tensor<2xf32>, %at: index)
    -> (tensor<4xf32>, tensor<4xf32>, tensor<2xf32>) {
  %whole = tensor.extract_slice %x[0] [4] [1] : tensor<4xf32> to tensor<4xf32>
  %1 = tensor.extract_slice %x[3] [4] [-1] : tensor<4xf32> to tensor<4xf32>
  %0 = tensor.insert_slice %whole into %1[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
  %updated = tensor.insert_slice %pair into %x[%at] [2] [1] : tensor<2xf32> into tensor<4xf32>
  %2 = tensor.extract_slice %updated[%at] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %0, %1, %2 : tensor<4xf32>, tensor<4xf32>, tensor<2xf32>
}

// CHECK-LABEL: @reshapes
// CHECK-DAG: %[[ONES:.+]] = arith.constant dense<1> : tensor<2xi32>
// CHECK-DAG: %[[LIST:.+]] = arith.constant dense<[1, 2]> : tensor<2xi32>
// CHECK: return %[[ONES]], %[[LIST]], %arg0
func.func @reshapes(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) {
  %ones = arith.constant dense<1> : tensor<2x3xi32>
  %flat = tensor.collapse_shape %ones [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  %tall = tensor.expand_shape %flat [[0, 1]] output_shape [3, 2] : tensor<6xi32> into tensor<3x2xi32>
  %0 = tensor.extract_slice %tall[1, 0] [1, 2] [1, 1] : tensor<3x2xi32> to tensor<2xi32>
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %1 = tensor.from_elements %one, %two : tensor<2xi32>
  %any = tensor.cast %x : tensor<2xi32> to tensor<?xi32>
  %back = tensor.cast %any : tensor<?xi32> to tensor<2xi32>
  %2 = tensor.collapse_shape %back [[0]] : tensor<2xi32> into tensor<2xi32>
  return %0, %1, %2 : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>
}

// CHECK-LABEL: @copies
// CHECK-NEXT: memref.copy %arg0, %arg1 : memref<4xf32> to memref<4xf32>
// CHECK-NEXT: return
func.func @copies(%a: memref<4xf32>, %b: memref<4xf32>) {
  %source = memref.subview %a[1] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 1>>
  %target = memref.subview %a[1] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 1>>
  memref.copy %source, %target
      : memref<2xf32, strided<[1], offset: 1>> to memref<2xf32, strided<[1], offset: 1>>
  %any = memref.cast %a : memref<4xf32> to memref<4xf32, strided<[?], offset: ?>>
  memref.copy %any, %b : memref<4xf32, strided<[?], offset: ?>> to memref<4xf32>
  return
}
