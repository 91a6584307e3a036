// RUN: topos-run %s --engine=interpreter --input=2x3xi32=1,2,3,4,5,6 --input=i64=2 \
// RUN:   | FileCheck %s --match-full-lines

// CHECK: 2xi32=4,6
// CHECK-NEXT: 3x2xi32=1,4,3,6,5,6
// CHECK-NEXT: 6xi32=5,5,5,7,4,6
// CHECK-NEXT: i64=2
func.func @main(%x: tensor<2x3xi32>, %two: index)
    -> (tensor<?xi32>, tensor<3x2xi32>, tensor<?xi32>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %ends = tensor.extract_slice %x[1, 0] [1, %two] [1, 2] : tensor<2x3xi32> to tensor<?xi32>

  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  %tall = tensor.expand_shape %flat [[0, 1]] output_shape [3, 2]
      : tensor<6xi32> into tensor<3x2xi32>
  %updated = tensor.insert_slice %ends into %tall[0, %c1] [%two, 1] [1, 1]
      : tensor<?xi32> into tensor<3x2xi32>

  %five = tensor.extract %x[%c1, %c1] : tensor<2x3xi32>
  %seven = arith.constant 7 : i32
  %fives = tensor.splat %five[%two] : tensor<?xi32>
  %pair = tensor.from_elements %five, %seven : tensor<2xi32>
  %joined = tensor.concat dim(0) %fives, %pair, %ends
      : (tensor<?xi32>, tensor<2xi32>, tensor<?xi32>) -> tensor<?xi32>

  %length = tensor.dim %ends, %c0 : tensor<?xi32>
  return %ends, %updated, %joined, %length : tensor<?xi32>, tensor<3x2xi32>, tensor<?xi32>, index
}
