// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: extract
// integers: [1, 2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[HELD:.*]] = tensor.insert %arg4 into %cst[%arg1, %arg2]
// VJP: tensor.extract %[[HELD]][%arg1, %arg2]
// VJP: arith.addf {{.*}}, %arg3 : f64
// VJP: tensor.insert {{.*}} into %[[HELD]]
// JVP: tensor.extract %arg3[%arg1, %arg2]
func.func @f(%x: tensor<2x3xf64>, %i: index, %j: index) -> (f64, f64) {
  %y = tensor.extract %x[%i, %j] : tensor<2x3xf64>
  %z = tensor.extract %x[%i, %j] : tensor<2x3xf64>
  return %y, %z : f64, f64
}

// -----

// case: insert
// integers: [1]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract %arg3[%arg2]
// VJP: tensor.insert %cst into %arg3[%arg2]
// JVP: tensor.insert %arg3 into %arg4[%arg2]
func.func @f(%s: f64, %x: tensor<?xf64>, %i: index) -> tensor<?xf64> {
  %y = tensor.insert %s into %x[%i] : tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

// case: extract_slice
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.insert_slice %arg2 into %cst[%arg1, 1] [1, 3] [1, 2]
// JVP: tensor.extract_slice %arg2[%arg1, 1] [1, 3] [1, 2]
func.func @f(%x: tensor<3x7xf64>, %i: index) -> tensor<3xf64> {
  %y = tensor.extract_slice %x[%i, 1] [1, 3] [1, 2] : tensor<3x7xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: dynamic_extract_slice
// extents: 8
// integers: [3, 2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.insert_slice %arg4
// VJP: scf.for
// VJP: arith.muli %{{.*}}, %arg2
// VJP: arith.addf
// VJP: tensor.insert %
// JVP: tensor.extract %arg3[
// JVP: tensor.extract_slice %arg3[2] [2] [1]
func.func @f(%x: tensor<?xf64>, %n: index, %step: index) -> (tensor<?xf64>, tensor<2xf64>) {
  %y = tensor.extract_slice %x[1] [%n] [%step] : tensor<?xf64> to tensor<?xf64>
  %z = tensor.extract_slice %x[2] [2] [1] : tensor<?xf64> to tensor<2xf64>
  return %y, %z : tensor<?xf64>, tensor<2xf64>
}

// -----

// case: dynamic_size
// extents: 8
// integers: [3]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.insert_slice %arg3
// VJP: arith.addf {{.*}}, %arg2
// VJP: tensor.insert_slice {{.*}}[1] [%arg1] [2]
// JVP: tensor.extract_slice %arg2[1] [%arg1] [2]
func.func @f(%x: tensor<?xf64>, %n: index) -> (tensor<?xf64>, tensor<2xf64>) {
  %y = tensor.extract_slice %x[1] [%n] [2] : tensor<?xf64> to tensor<?xf64>
  %z = tensor.extract_slice %x[2] [2] [1] : tensor<?xf64> to tensor<2xf64>
  return %y, %z : tensor<?xf64>, tensor<2xf64>
}

// -----

// case: insert_slice
// integers: [1]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract_slice %arg3[%arg2, 1] [1, 3] [1, 2]
// VJP: tensor.insert_slice %cst into %arg3[%arg2, 1]
// JVP: tensor.insert_slice %arg3 into %arg4
func.func @f(%s: tensor<3xf64>, %x: tensor<3x7xf64>, %i: index) -> tensor<3x7xf64> {
  %y = tensor.insert_slice %s into %x[%i, 1] [1, 3] [1, 2] : tensor<3xf64> into tensor<3x7xf64>
  return %y : tensor<3x7xf64>
}

// -----

// case: dynamic_insert_slice
// extents: 2 5
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract_slice %arg2[1] [%dim]
// VJP: tensor.splat
// VJP: tensor.insert_slice
// JVP: tensor.insert_slice %arg2 into %arg3
func.func @f(%s: tensor<?xf64>, %x: tensor<?xf64>) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %s, %c0 : tensor<?xf64>
  %y = tensor.insert_slice %s into %x[1] [%n] [1] : tensor<?xf64> into tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

// case: expand_shape
// extents: 6
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.collapse_shape %arg2
// JVP: tensor.expand_shape %arg2
func.func @f(%x: tensor<?x2xf64>, %n: index) -> tensor<?x3x2xf64> {
  %y = tensor.expand_shape %x [[0, 1], [2]] output_shape [%n, 3, 2]
      : tensor<?x2xf64> into tensor<?x3x2xf64>
  return %y : tensor<?x3x2xf64>
}

// -----

// case: collapse_shape
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.expand_shape %arg1
// VJP-SAME: output_shape [%dim, 3, 2]
// JVP: tensor.collapse_shape %arg1
func.func @f(%x: tensor<?x3x2xf64>) -> tensor<?x2xf64> {
  %y = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x3x2xf64> into tensor<?x2xf64>
  return %y : tensor<?x2xf64>
}

// -----

// case: collapse_dynamic_axes
// extents: 2 3
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.from_elements %dim, %dim_0, %c2
// VJP: tensor.reshape %arg1
// JVP: tensor.collapse_shape %arg1
func.func @f(%x: tensor<?x?x2xf64>) -> tensor<?x2xf64> {
  %y = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x2xf64> into tensor<?x2xf64>
  return %y : tensor<?x2xf64>
}

// -----

// case: collapse_to_rank_zero
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.expand_shape %arg1 []
// JVP: tensor.collapse_shape %arg1 []
func.func @f(%x: tensor<1x1xf64>) -> tensor<f64> {
  %y = tensor.collapse_shape %x [] : tensor<1x1xf64> into tensor<f64>
  return %y : tensor<f64>
}

// -----

// case: reshape
// integers: [[2, 6]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.from_elements %dim, %c4
// VJP: tensor.reshape %arg2
// JVP: tensor.reshape %arg2(%arg1)
func.func @f(%x: tensor<?x4xf64>, %shape: tensor<2xi32>) -> tensor<?x?xf64> {
  %y = tensor.reshape %x(%shape) : (tensor<?x4xf64>, tensor<2xi32>) -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}

// -----

// case: cast
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.cast %arg1 : tensor<3x?xf64> to tensor<?x2xf64>
// JVP: tensor.cast %arg1 : tensor<?x2xf64> to tensor<3x?xf64>
func.func @f(%x: tensor<?x2xf64>) -> tensor<3x?xf64> {
  %y = tensor.cast %x : tensor<?x2xf64> to tensor<3x?xf64>
  return %y : tensor<3x?xf64>
}

// -----

// case: pad
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract_slice %arg2[%arg1, 2] [%dim, 2] [1, 1]
// JVP: %[[ZERO:.*]] = arith.constant 0.0
// JVP: tensor.pad %arg2
// JVP: tensor.yield %[[ZERO]]
func.func @f(%x: tensor<?x2xf64>, %n: index) -> tensor<?x5xf64> {
  %one = arith.constant 1.0 : f64
  %y = tensor.pad %x low[%n, 2] high[1, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f64
  } : tensor<?x2xf64> to tensor<?x5xf64>
  return %y : tensor<?x5xf64>
}

// -----

// case: pad_with_active_value
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract_slice %arg2[2]
// VJP: iterator_types = ["reduction"]
// JVP: tensor.insert_slice %arg2
func.func @f(%x: tensor<?xf64>, %s: f64) -> tensor<?xf64> {
  %y = tensor.pad %x low[2] high[1] {
  ^bb0(%i: index):
    %k = arith.index_cast %i : index to i32
    %w = arith.sitofp %k : i32 to f64
    %v = arith.mulf %s, %w : f64
    tensor.yield %v : f64
  } : tensor<?xf64> to tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

// case: concat
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract_slice %arg2[0, 0]
// VJP: tensor.extract_slice %arg2[0, %dim{{.*}}] [2, 2]
// VJP: arith.addf
// JVP: tensor.concat dim(1) %arg2, %arg3, %arg2
func.func @f(%a: tensor<2x?xf64>, %b: tensor<2x2xf64>) -> tensor<2x?xf64> {
  %y = tensor.concat dim(1) %a, %b, %a : (tensor<2x?xf64>, tensor<2x2xf64>, tensor<2x?xf64>) -> tensor<2x?xf64>
  return %y : tensor<2x?xf64>
}

// -----

// case: splat
// integers: [3]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["reduction", "reduction"]
// VJP-SAME: ins(%arg2
// VJP: tensor.extract
// JVP: tensor.splat %arg2[%arg1]
func.func @f(%s: f64, %n: index) -> tensor<?x2xf64> {
  %y = tensor.splat %s[%n] : tensor<?x2xf64>
  return %y : tensor<?x2xf64>
}

// -----

// case: from_elements
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.extract %arg2[%c0, %c0
// VJP: tensor.extract %arg2[%c0{{.*}}, %c1
// VJP: arith.addf
// JVP: tensor.from_elements %arg2, %arg3, %arg3, %arg2
func.func @f(%a: f64, %b: f64) -> tensor<2x2xf64> {
  %y = tensor.from_elements %a, %b, %b, %a : tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}

// -----

// case: generate
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: linalg.generic
// VJP: scf.for
// VJP: tensor.insert
// JVP: tensor.extract %arg3
func.func @f(%x: tensor<3xf64>, %s: f64, %n: index) -> tensor<?x3xf64> {
  %y = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %e = tensor.extract %x[%j] : tensor<3xf64>
    %v = arith.mulf %e, %s : f64
    tensor.yield %v : f64
  } : tensor<?x3xf64>
  return %y : tensor<?x3xf64>
}

// -----

// case: gather
// integers: [[[3, 1], [0, 2], [3, 1]]]
// no stock lowering of the original
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP: arith.addf
// VJP: tensor.insert
// JVP: tensor.extract %arg2
func.func @f(%x: tensor<4x2x3xf64>, %i: tensor<3x2xi32>) -> tensor<3x1x2x1xf64> {
  %y = tensor.gather %x[%i] gather_dims([0, 2]) : (tensor<4x2x3xf64>, tensor<3x2xi32>) -> tensor<3x1x2x1xf64>
  return %y : tensor<3x1x2x1xf64>
}

// -----

// case: rank_reducing_gather
// integers: [[[3], [0], [3]]]
// no stock lowering of the original
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP: tensor.insert
// JVP: tensor.extract %arg2
func.func @f(%x: tensor<4x2xf64>, %i: tensor<3x1xindex>) -> tensor<3x2xf64> {
  %y = tensor.gather %x[%i] gather_dims([0]) : (tensor<4x2xf64>, tensor<3x1xindex>) -> tensor<3x2xf64>
  return %y : tensor<3x2xf64>
}

// -----

// case: bitcast_off_the_path
// integers: [[4607182418800017408, 4611686018427387904]]
// no stock lowering of the original
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %arg2, %0
// JVP: arith.mulf %arg2, %0
func.func @f(%x: tensor<2xf64>, %bits: tensor<2xi64>) -> tensor<2xf64> {
  %c = tensor.bitcast %bits : tensor<2xi64> to tensor<2xf64>
  %y = arith.mulf %x, %c : tensor<2xf64>
  return %y : tensor<2xf64>
}

// -----

// case: empty_dim_and_rank
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[G:.*]] = tensor.extract_slice %arg1
// VJP: return {{.*}}, %[[G]]
// JVP: tensor.insert_slice %arg1
func.func @f(%x: tensor<?xf64>) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf64>
  %one = tensor.rank %x : tensor<?xf64>
  %room = tensor.empty(%n) : tensor<?xf64>
  %y = tensor.insert_slice %x into %room[0] [%n] [%one] : tensor<?xf64> into tensor<?xf64>
  return %y : tensor<?xf64>
}
