// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: pack_with_padding
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: linalg.unpack
// JVP-NOT: linalg.unpack
// JVP: return
func.func @f(%x: tensor<5x3xf64>, %pad: f64) -> tensor<2x2x2x3xf64> {
  %empty = tensor.empty() : tensor<2x2x2x3xf64>
  %y = linalg.pack %x padding_value(%pad : f64) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
      inner_tiles = [2, 3] into %empty : tensor<5x3xf64> -> tensor<2x2x2x3xf64>
  return %y : tensor<2x2x2x3xf64>
}

// -----

// case: dynamic_tiles
// extents: 5 2 2 2 3
// integers: [3]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: tensor<?x?xf64>, %o: tensor<?x?x?xf64>, %tile: index) -> tensor<?x?xf64> {
  %one = arith.constant 1.0 : f64
  %tiles = linalg.pack %x padding_value(%one : f64) outer_dims_perm = [1, 0] inner_dims_pos = [0]
      inner_tiles = [%tile] into %o : tensor<?x?xf64> -> tensor<?x?x?xf64>
  %scaled = arith.mulf %tiles, %o : tensor<?x?x?xf64>
  %y = linalg.unpack %scaled outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [%tile]
      into %x : tensor<?x?x?xf64> -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}
