// An affine map becomes arithmetic.

// RUN: topos-opt %s --topos-lower-addresses | FileCheck %s

func.func @example(%i: index) -> index {
  %position = affine.apply affine_map<(i) -> (i * 8 + 1)>(%i)
  return %position : index
}

// CHECK:      func.func @example(%arg0: index) -> index {
// CHECK-NEXT:   %c8 = arith.constant 8 : index
// CHECK-NEXT:   %0 = arith.muli %arg0, %c8 overflow<nsw> : index
// CHECK-NEXT:   %c1 = arith.constant 1 : index
// CHECK-NEXT:   %1 = arith.addi %0, %c1 : index
// CHECK-NEXT:   return %1 : index
// CHECK-NEXT: }
