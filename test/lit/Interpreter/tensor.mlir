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

// RUN: topos-run %s --engine=interpreter --entry=regions --input=3xi64=5,6,7 --input=index=1 \
// RUN:   | FileCheck %s --check-prefix=REGIONS
// REGIONS: 6xi64=0,5,6,7,4,5
// REGIONS-NEXT: 2x1xi64=1,0
// REGIONS-NEXT: 2xi64=6,5
// REGIONS-NEXT: 3xi64=5,6,6
func.func @regions(%x: tensor<3xindex>, %one: index)
    -> (tensor<?xindex>, tensor<2x?xindex>, tensor<2xindex>, tensor<3xindex>) {
  %padded = tensor.pad %x low[%one] high[2] {
  ^padding(%i: index):
    tensor.yield %i : index
  } : tensor<3xindex> to tensor<?xindex>
  %rows = tensor.generate %one {
  ^element(%i: index, %j: index):
    %flipped = arith.subi %one, %i : index
    tensor.yield %flipped : index
  } : tensor<2x?xindex>
  %indices = tensor.cast %rows : tensor<2x?xindex> to tensor<2x1xindex>
  %gathered = tensor.gather %x[%indices] gather_dims([0])
      : (tensor<3xindex>, tensor<2x1xindex>) -> tensor<2xindex>
  %ends = arith.constant dense<[[2], [0]]> : tensor<2x1xindex>
  %scattered = tensor.scatter %gathered into %x[%ends] scatter_dims([0]) unique
      : (tensor<2xindex>, tensor<3xindex>, tensor<2x1xindex>) -> tensor<3xindex>
  return %padded, %rows, %gathered, %scattered
      : tensor<?xindex>, tensor<2x?xindex>, tensor<2xindex>, tensor<3xindex>
}

// A stride may be 0 or negative, and a slice with no element may start anywhere.
// DEFINE: %{slice} = topos-run %s --engine=interpreter --entry=slice --input=3xi32=1,2,3
// RUN: %{slice} --input=index=2 --input=index=3 --input=index=-1 | FileCheck %s --check-prefix=BACK
// RUN: %{slice} --input=index=1 --input=index=4 --input=index=0 | FileCheck %s --check-prefix=SAME
// RUN: %{slice} --input=index=9 --input=index=0 --input=index=1 | FileCheck %s --check-prefix=NONE
// BACK: 3xi32=3,2,1
// SAME: 4xi32=2,2,2,2
// NONE: 0xi32=
func.func @slice(%x: tensor<3xi32>, %start: index, %size: index, %step: index) -> tensor<?xi32> {
  %y = tensor.extract_slice %x[%start] [%size] [%step] : tensor<3xi32> to tensor<?xi32>
  return %y : tensor<?xi32>
}

// RUN: topos-run %s --engine=interpreter --entry=constants | FileCheck %s --check-prefix=CONSTANTS
// CONSTANTS: 2xf32=1,-2
// CONSTANTS-NEXT: 3xi32=0,7,0
func.func @constants() -> (tensor<2xf32>, tensor<3xi32>) {
  %bits = arith.constant dense_resource<bits> : tensor<2xi32>
  %floats = tensor.bitcast %bits : tensor<2xi32> to tensor<2xf32>
  %sparse = arith.constant sparse<[[1]], [7]> : tensor<3xi32>
  return %floats, %sparse : tensor<2xf32>, tensor<3xi32>
}

{-#
  dialect_resources: {builtin: {bits: "0x040000000000803F000000C0"}}
#-}
