// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: elementwise
// extents: 2 3
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[Y:.*]] = linalg.generic
// VJP: ins(%arg1, %[[Y]] :
// VJP-NOT: math.tanh
// JVP: %[[Y:.*]] = linalg.generic
// JVP: ins(%arg1, %[[Y]] :
func.func @f(%x: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x?xf64>)
      outs(%x : tensor<?x?xf64>) {
  ^bb0(%u: f64, %unused: f64):
    %t = math.tanh %u : f64
    linalg.yield %t : f64
  } -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}

// -----

// case: broadcast_and_transpose
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg1, %arg2
// VJP: iterator_types = ["reduction", "parallel"]} ins(%arg0, %arg2
// JVP: ins(%arg0, %arg1, %arg2, %arg3
func.func @f(%a: tensor<3x2xf64>, %b: tensor<1x3xf64>) -> tensor<2x3xf64> {
  %e = tensor.empty() : tensor<2x3xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (j, i)>,
                       affine_map<(i, j) -> (0, j)>,
                       affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<3x2xf64>, tensor<1x3xf64>)
      outs(%e : tensor<2x3xf64>) {
  ^bb0(%u: f64, %v: f64, %unused: f64):
    %q = arith.mulf %u, %v : f64
    linalg.yield %q : f64
  } -> tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: diagonal
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: linalg.yield %cst
// VJP: arith.addf %out
// VJP: ins({{.*}}, %arg2 :
// VJP: arith.select
// JVP: ins({{.*}}, %arg3 :
// JVP: arith.select
func.func @f(%x: tensor<3x3xf64>, %o: tensor<3x3xf64>) -> tensor<3x3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i, i)>,
                       affine_map<(i) -> (i, i)>],
      iterator_types = ["parallel"]}
      ins(%x : tensor<3x3xf64>)
      outs(%o : tensor<3x3xf64>) {
  ^bb0(%u: f64, %old: f64):
    %q = arith.mulf %u, %old : f64
    linalg.yield %q : f64
  } -> tensor<3x3xf64>
  return %y : tensor<3x3xf64>
}

// -----

// case: window
// extents: 8 3 3
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.pad %arg3
// VJP-COUNT-2: iterator_types = ["parallel", "parallel", "reduction"]
// VJP: ins(%arg0, %arg3
// VJP: return {{.*}}, %arg3 :
// JVP: ins(%arg1, %arg3
// JVP-SAME: outs(%arg5
func.func @f(%x: tensor<?xf64>, %w: tensor<?xf64>, %o: tensor<?xf64>) -> tensor<?xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i * 2 + k)>,
                       affine_map<(i, k) -> (k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %w : tensor<?xf64>, tensor<?xf64>)
      outs(%o : tensor<?xf64>) {
  ^bb0(%u: f64, %v: f64, %acc: f64):
    %p = arith.mulf %u, %v : f64
    %s = arith.addf %acc, %p : f64
    linalg.yield %s : f64
  } -> tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

// case: reversal_and_division
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["reduction"]
// VJP: iterator_types = ["parallel"]
// JVP: ins(%arg0, %arg1, %arg2, %arg3
func.func @f(%x: tensor<3xf64>, %w: tensor<6xf64>) -> tensor<6xf64> {
  %e = tensor.empty() : tensor<6xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i floordiv 2)>,
                       affine_map<(i) -> (5 - i)>,
                       affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%x, %w : tensor<3xf64>, tensor<6xf64>)
      outs(%e : tensor<6xf64>) {
  ^bb0(%u: f64, %v: f64, %unused: f64):
    %q = arith.mulf %u, %v : f64
    linalg.yield %q : f64
  } -> tensor<6xf64>
  return %y : tensor<6xf64>
}

// -----

// case: overlapping_output
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg1, %arg3
// VJP: ins(%arg0, %arg3
// JVP: outs(%arg5
func.func @f(%x: tensor<3xf64>, %w: tensor<2xf64>, %o: tensor<5xf64>) -> tensor<5xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (k)>,
                       affine_map<(i, k) -> (i + k)>],
      iterator_types = ["reduction", "reduction"]}
      ins(%x, %w : tensor<3xf64>, tensor<2xf64>)
      outs(%o : tensor<5xf64>) {
  ^bb0(%u: f64, %v: f64, %acc: f64):
    %p = arith.mulf %u, %v : f64
    %s = arith.addf %acc, %p : f64
    linalg.yield %s : f64
  } -> tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: active_init
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg1, %arg2 :
// VJP: ins(%arg0, %arg1, %arg2, %arg3 :
// VJP: math.cos
// JVP: arith.addf
// JVP: math.cos
func.func @f(%x: tensor<4xf64>, %o: tensor<4xf64>) -> (tensor<4xf64>, tensor<4xf64>) {
  %e = tensor.empty() : tensor<4xf64>
  %y, %z = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>,
                       affine_map<(i) -> (i)>,
                       affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%x : tensor<4xf64>)
      outs(%o, %e : tensor<4xf64>, tensor<4xf64>) {
  ^bb0(%u: f64, %old: f64, %unused: f64):
    %p = arith.mulf %u, %old : f64
    %q = math.sin %old : f64
    linalg.yield %p, %q : f64, f64
  } -> (tensor<4xf64>, tensor<4xf64>)
  return %y, %z : tensor<4xf64>, tensor<4xf64>
}

// -----

// case: index_and_captured_scalar
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg2 :
// VJP: linalg.index 1
// VJP: iterator_types = ["reduction", "reduction"]
// VJP: tensor.extract
// JVP: arith.mulf %arg3,
func.func @f(%x: tensor<2x3xf64>, %s: f64) -> tensor<2x3xf64> {
  %e = tensor.empty() : tensor<2x3xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<2x3xf64>)
      outs(%e : tensor<2x3xf64>) {
  ^bb0(%u: f64, %unused: f64):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i64
    %w = arith.sitofp %k : i64 to f64
    %p = arith.mulf %w, %s : f64
    %q = arith.mulf %p, %u : f64
    linalg.yield %q : f64
  } -> tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: lookup
// extents: 4
// integers: [[3, 0, 3]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP: scf.for
// VJP: tensor.extract %arg1
// VJP: tensor.insert
// JVP: tensor.extract %arg2
func.func @f(%table: tensor<?x2xf64>, %rows: tensor<3xindex>) -> tensor<3x2xf64> {
  %e = tensor.empty() : tensor<3x2xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>,
                       affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<3xindex>)
      outs(%e : tensor<3x2xf64>) {
  ^bb0(%row: index, %unused: f64):
    %j = linalg.index 1 : index
    %v = tensor.extract %table[%row, %j] : tensor<?x2xf64>
    %q = arith.mulf %v, %v : f64
    linalg.yield %q : f64
  } -> tensor<3x2xf64>
  return %y : tensor<3x2xf64>
}

// -----

// case: call_and_loop_in_body
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: call
// VJP: math.cos
// JVP-NOT: call
// JVP: math.cos
func.func @f(%x: tensor<3xf64>) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %e = tensor.empty() : tensor<3xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>,
                       affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%x : tensor<3xf64>)
      outs(%e : tensor<3xf64>) {
  ^bb0(%u: f64, %unused: f64):
    %n = linalg.index 0 : index
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%h = %u) -> f64 {
      %next = func.call @step(%h, %u) : (f64, f64) -> f64
      scf.yield %next : f64
    }
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

func.func private @step(%h: f64, %u: f64) -> f64 {
  %s = math.sin %h : f64
  %p = arith.mulf %s, %u : f64
  return %p : f64
}

// -----

// case: sum_of_squares
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: iterator_types = ["parallel", "parallel"]} ins(%arg0, %arg2
// JVP-NOT: scf.for
// JVP: outs(%arg3
func.func @f(%x: tensor<3x4xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %r = math.fma %u, %u, %acc : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: masked_difference
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: arith.negf
// JVP-NOT: scf.for
// JVP: arith.negf
func.func @f(%x: tensor<3x4xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %zero = arith.constant 0.0 : f64
    %keep = arith.cmpf ogt, %u, %zero : f64
    %d = arith.subf %acc, %u : f64
    %r = arith.select %keep, %d, %acc : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: product
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP-NOT: arith.divf
// JVP: scf.for
// JVP-NOT: arith.divf
func.func @f(%x: tensor<3x4xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %r = arith.mulf %acc, %u : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: running_recurrence
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// JVP: scf.for
func.func @f(%x: tensor<3x4xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %t = math.tanh %acc : f64
    %r = arith.addf %t, %u : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: maximum
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: arith.cmpf oeq
// VJP: arith.divf
// VJP: arith.select
// JVP-NOT: scf.for
// JVP: arith.cmpf oeq
// JVP: arith.divf
func.func @f(%x: tensor<3x4xf64>) -> tensor<3xf64> {
  %o_value = arith.constant 0xFFF0000000000000 : f64
  %o_empty = tensor.empty() : tensor<3xf64>
  %o = linalg.fill ins(%o_value : f64) outs(%o_empty : tensor<3xf64>) -> tensor<3xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %r = arith.maximumf %u, %acc : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: minimum_with_active_init
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: arith.cmpf oeq
// VJP: arith.divf
// VJP: arith.select
// VJP: math.cos
// JVP-NOT: scf.for
// JVP: arith.cmpf oeq
// JVP: arith.divf
func.func @f(%x: tensor<3x4xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %q = math.sin %u : f64
    %r = arith.minnumf %acc, %q : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: maximum_by_select
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: arith.cmpf oeq
// VJP: arith.divf
// VJP: arith.select
// JVP-NOT: scf.for
// JVP: arith.cmpf oeq
// JVP: arith.divf
func.func @f(%x: tensor<3x4xf64>) -> tensor<3xf64> {
  %o_value = arith.constant 0xFFF0000000000000 : f64
  %o_empty = tensor.empty() : tensor<3xf64>
  %o = linalg.fill ins(%o_value : f64) outs(%o_empty : tensor<3xf64>) -> tensor<3xf64>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %more = arith.cmpf ogt, %u, %acc : f64
    %r = arith.select %more, %u, %acc : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: minimum_with_nan_guard
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: arith.cmpf oeq
// VJP: arith.divf
// VJP: arith.select
// JVP-NOT: scf.for
// JVP: arith.cmpf oeq
// JVP: arith.divf
func.func @f(%x: tensor<3x4xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o : tensor<3xf64>) {
  ^bb0(%u: f64, %acc: f64):
    %nan = arith.constant 0x7FF8000000000000 : f64
    %less = arith.cmpf olt, %acc, %u : f64
    %least = arith.select %less, %acc, %u : f64
    %unordered = arith.cmpf uno, %acc, %u : f64
    %r = arith.select %unordered, %nan, %least : f64
    linalg.yield %r : f64
  } -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: maximum_with_index
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: arith.cmpf oeq
// VJP: arith.divf
// VJP: arith.select
// JVP-NOT: scf.for
// JVP: arith.cmpf oeq
// JVP: arith.divf
func.func @f(%x: tensor<3x4xf64>) -> (tensor<3xf64>, tensor<3xi64>) {
  %o_value = arith.constant 0xFFF0000000000000 : f64
  %o_empty = tensor.empty() : tensor<3xf64>
  %o = linalg.fill ins(%o_value : f64) outs(%o_empty : tensor<3xf64>) -> tensor<3xf64>
  %first_value = arith.constant 0 : i64
  %first_empty = tensor.empty() : tensor<3xi64>
  %first = linalg.fill ins(%first_value : i64) outs(%first_empty : tensor<3xi64>) -> tensor<3xi64>
  %y, %at = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>,
                       affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf64>)
      outs(%o, %first : tensor<3xf64>, tensor<3xi64>) {
  ^bb0(%u: f64, %acc: f64, %best: i64):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i64
    %more = arith.cmpf ogt, %u, %acc : f64
    %same = arith.cmpf oeq, %u, %acc : f64
    %earlier = arith.cmpi slt, %k, %best : i64
    %tie = arith.andi %same, %earlier : i1
    %take = arith.ori %more, %tie : i1
    %r = arith.select %take, %u, %acc : f64
    %where = arith.select %take, %k, %best : i64
    linalg.yield %r, %where : f64, i64
  } -> (tensor<3xf64>, tensor<3xi64>)
  return %y, %at : tensor<3xf64>, tensor<3xi64>
}

// -----

// case: matmul
// extents: 2 3 3 4 2 4
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: iterator_types = ["parallel", "reduction", "parallel"]} ins(%arg1, %arg3
// VJP: arith.mulf
// VJP: arith.addf %out
// VJP: iterator_types = ["reduction", "parallel", "parallel"]} ins(%arg0, %arg3
// VJP: return {{.*}}, %arg3 :
// JVP: ins(%arg1, %arg3
// JVP-SAME: outs(%arg5
// JVP: ins(%arg0, %arg4
func.func @f(%a: tensor<?x?xf64>, %b: tensor<?x?xf64>, %o: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %y = linalg.matmul ins(%a, %b : tensor<?x?xf64>, tensor<?x?xf64>)
      outs(%o : tensor<?x?xf64>) -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}

// -----

// case: widening_matmul
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.addf %out{{.*}} : f64
// VJP: arith.truncf
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>, %o: tensor<2x2xf64>) -> tensor<2x2xf64> {
  %y = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x2xf32>)
      outs(%o : tensor<2x2xf64>) -> tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}

// -----

// case: batch_matmul
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: linalg.generic
// VJP: arith.addf %out
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<2x2x3xf64>, %b: tensor<2x3x2xf64>, %o: tensor<2x2x2xf64>) -> tensor<2x2x2xf64> {
  %y = linalg.batch_matmul ins(%a, %b : tensor<2x2x3xf64>, tensor<2x3x2xf64>)
      outs(%o : tensor<2x2x2xf64>) -> tensor<2x2x2xf64>
  return %y : tensor<2x2x2xf64>
}

// -----

// case: matvec
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: linalg.generic
// VJP: arith.addf %out
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<2x3xf64>, %b: tensor<3xf64>, %o: tensor<2xf64>) -> tensor<2xf64> {
  %y = linalg.matvec ins(%a, %b : tensor<2x3xf64>, tensor<3xf64>)
      outs(%o : tensor<2xf64>) -> tensor<2xf64>
  return %y : tensor<2xf64>
}

// -----

// case: dot
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["parallel"]} ins(%arg1, %arg3
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<3xf64>, %b: tensor<3xf64>, %o: tensor<f64>) -> tensor<f64> {
  %y = linalg.dot ins(%a, %b : tensor<3xf64>, tensor<3xf64>)
      outs(%o : tensor<f64>) -> tensor<f64>
  return %y : tensor<f64>
}

// -----

// case: contract
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: linalg.generic
// VJP: arith.addf %out
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<3x2xf64>, %b: tensor<2x3xf64>, %o: tensor<2x2xf64>) -> tensor<2x2xf64> {
  %y = linalg.contract indexing_maps = [affine_map<(i, j, k) -> (k, i)>,
      affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
      ins(%a, %b : tensor<3x2xf64>, tensor<2x3xf64>)
      outs(%o : tensor<2x2xf64>) -> tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}

// -----

// case: conv_2d_nhwc_hwcf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: linalg.generic
// VJP: arith.addf %out
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<1x5x6x2xf64>, %b: tensor<2x2x2x2xf64>, %o: tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64> {
  %y = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
      ins(%a, %b : tensor<1x5x6x2xf64>, tensor<2x2x2x2xf64>)
      outs(%o : tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64>
  return %y : tensor<1x2x2x2xf64>
}

// -----

// case: depthwise_conv_2d_nchw_chw
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: linalg.generic
// VJP: arith.addf %out
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<1x2x4x3xf64>, %b: tensor<2x2x2xf64>, %o: tensor<1x2x3x2xf64>) -> tensor<1x2x3x2xf64> {
  %y = linalg.depthwise_conv_2d_nchw_chw {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%a, %b : tensor<1x2x4x3xf64>, tensor<2x2x2xf64>)
      outs(%o : tensor<1x2x3x2xf64>) -> tensor<1x2x3x2xf64>
  return %y : tensor<1x2x3x2xf64>
}

// -----

// case: pooling_nhwc_sum
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: tensor.pad
// VJP: "parallel", "parallel", "parallel", "parallel", "reduction", "reduction"
// VJP-COUNT-4: tensor.insert_slice {{.*}} [1, 2, 2, 1]
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%x: tensor<1x5x5x2xf64>, %o: tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64> {
  %e = tensor.empty() : tensor<3x3xf64>
  %y = linalg.pooling_nhwc_sum {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%x, %e : tensor<1x5x5x2xf64>, tensor<3x3xf64>) outs(%o : tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64>
  return %y : tensor<1x2x2x2xf64>
}

// -----

// case: pooling_nhwc_max
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: tensor.pad
// VJP: "parallel", "parallel", "parallel", "parallel", "reduction", "reduction"
// VJP-COUNT-4: tensor.insert_slice {{.*}} [1, 2, 2, 1]
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%x: tensor<1x5x5x2xf64>, %o: tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64> {
  %e = tensor.empty() : tensor<3x3xf64>
  %y = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%x, %e : tensor<1x5x5x2xf64>, tensor<3x3xf64>) outs(%o : tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64>
  return %y : tensor<1x2x2x2xf64>
}

// -----

// case: pooling_nhwc_min
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: tensor.pad
// VJP: "parallel", "parallel", "parallel", "parallel", "reduction", "reduction"
// VJP-COUNT-4: tensor.insert_slice {{.*}} [1, 2, 2, 1]
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%x: tensor<1x5x5x2xf64>, %o: tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64> {
  %e = tensor.empty() : tensor<3x3xf64>
  %y = linalg.pooling_nhwc_min {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%x, %e : tensor<1x5x5x2xf64>, tensor<3x3xf64>) outs(%o : tensor<1x2x2x2xf64>) -> tensor<1x2x2x2xf64>
  return %y : tensor<1x2x2x2xf64>
}

// -----

// case: fill
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["reduction", "reduction"]
// VJP: tensor.extract
// JVP: ins(%arg2 : f64)
func.func @f(%s: f64, %o: tensor<?x2xf64>) -> tensor<?x2xf64> {
  %y = linalg.fill ins(%s : f64) outs(%o : tensor<?x2xf64>) -> tensor<?x2xf64>
  return %y : tensor<?x2xf64>
}

// -----

// case: add
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: linalg.generic {{.*}} ins(
// VJP: return %0, %arg3, %arg3,
// JVP: arith.addf
func.func @f(%a: tensor<3xf64>, %b: tensor<3xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.add ins(%a, %b : tensor<3xf64>, tensor<3xf64>)
      outs(%o : tensor<3xf64>) -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: elementwise_exp
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg2, %0
// VJP: arith.mulf
// JVP-NOT: scf.for
// JVP: linalg.generic
func.func @f(%a: tensor<3xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.elementwise kind = #linalg.elementwise_kind<exp>
      ins(%a : tensor<3xf64>)
      outs(%o : tensor<3xf64>) -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: map
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg1, %arg2
// VJP: ins(%arg0, %arg2
// JVP: arith.addf
func.func @f(%a: tensor<3xf64>, %b: tensor<3xf64>) -> tensor<3xf64> {
  %e = tensor.empty() : tensor<3xf64>
  %y = linalg.map { arith.mulf } ins(%a, %b : tensor<3xf64>, tensor<3xf64>) outs(%e : tensor<3xf64>)
  return %y : tensor<3xf64>
}

// -----

// case: reduce
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg2
// JVP: ins(%arg2
// JVP-SAME: outs(%arg3
func.func @f(%x: tensor<2x3x2xf64>, %o: tensor<3xf64>) -> tensor<3xf64> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<2x3x2xf64>) outs(%o : tensor<3xf64>) dimensions = [0, 2]
  return %y : tensor<3xf64>
}

// -----

// case: transpose
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: ins(%arg1 : tensor<4x2x3xf64>) outs({{.*}} : tensor<2x3x4xf64>)
// JVP: ins(%arg1 : tensor<2x3x4xf64>)
func.func @f(%x: tensor<2x3x4xf64>) -> tensor<4x2x3xf64> {
  %e = tensor.empty() : tensor<4x2x3xf64>
  %y = linalg.transpose ins(%x : tensor<2x3x4xf64>) outs(%e : tensor<4x2x3xf64>) permutation = [2, 0, 1]
  return %y : tensor<4x2x3xf64>
}

// -----

// case: broadcast
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["reduction", "parallel"]} ins(%arg1
// JVP: ins(%arg1
func.func @f(%x: tensor<3xf64>) -> tensor<2x3xf64> {
  %e = tensor.empty() : tensor<2x3xf64>
  %y = linalg.broadcast ins(%x : tensor<3xf64>) outs(%e : tensor<2x3xf64>) dimensions = [0]
  return %y : tensor<2x3xf64>
}

// -----

// case: softmax
// extents: 2
// no stock lowering of the original
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: iterator_types = ["parallel", "reduction"]} ins(%arg1, %0
// VJP: arith.subf
// VJP-NOT: math.exp
// JVP: ins(%arg1, %0
// JVP: arith.subf
func.func @f(%x: tensor<?x3xf64>) -> tensor<?x3xf64> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x3xf64>) outs(%x : tensor<?x3xf64>) -> tensor<?x3xf64>
  return %y : tensor<?x3xf64>
}
