// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: carried
// CHECK-LABEL: func.func @f_
// CHECK-NOT: affine.for
// CHECK-NOT: affine.parallel
// CHECK-NOT: memref.
// CHECK: return
func.func @f(%x: f64) -> f64 {
  %y = affine.for %i = 0 to 3 iter_args(%a = %x) -> f64 {
    %b = math.sin %a : f64
    affine.yield %b : f64
  }
  return %y : f64
}

// -----

// case: triangular_solve
// domain: 1 2
// CHECK-LABEL: func.func @f_
// CHECK-NOT: affine.for
// CHECK-NOT: affine.parallel
// CHECK-NOT: memref.
// CHECK: return
func.func @f(%l: tensor<3x3xf64>, %x: tensor<3xf64>) -> tensor<3xf64> {
  %m = memref.alloc() : memref<3x3xf64>
  bufferization.materialize_in_destination %l in writable %m : (tensor<3x3xf64>, memref<3x3xf64>) -> ()
  %a = memref.alloc() : memref<3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<3xf64>, memref<3xf64>) -> ()
  affine.for %i = 0 to 3 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %u = affine.load %m[%i, %j] : memref<3x3xf64>
      %v = affine.load %a[%j] : memref<3xf64>
      %old = affine.load %a[%i] : memref<3xf64>
      %p = arith.mulf %u, %v : f64
      %new = arith.subf %old, %p : f64
      affine.store %new, %a[%i] : memref<3xf64>
    }
    %pivot = affine.load %m[%i, %i] : memref<3x3xf64>
    %rest = affine.load %a[%i] : memref<3xf64>
    %q = arith.divf %rest, %pivot : f64
    affine.store %q, %a[%i] : memref<3xf64>
  }
  %y = bufferization.to_tensor %a restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: stencil_with_a_border
// CHECK-LABEL: func.func @f_
// CHECK-NOT: affine.for
// CHECK-NOT: affine.parallel
// CHECK-NOT: memref.
// CHECK: return
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %a = memref.alloc() : memref<5xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<5xf64>, memref<5xf64>) -> ()
  %b = memref.alloc() : memref<5xf64>
  affine.parallel (%i) = (0) to (5) {
    %v = affine.if affine_set<(i) : (i - 1 >= 0, 3 - i >= 0)>(%i) -> f64 {
      %left = affine.load %a[%i - 1] : memref<5xf64>
      %right = affine.load %a[%i + 1] : memref<5xf64>
      %p = arith.mulf %left, %right : f64
      affine.yield %p : f64
    } else {
      %wrapped = affine.load %a[(%i - 2) mod 5] : memref<5xf64>
      affine.yield %wrapped : f64
    }
    affine.store %v, %b[%i] : memref<5xf64>
  }
  %y = bufferization.to_tensor %b restrict : memref<5xf64> to tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: parallel_reductions
// CHECK-LABEL: func.func @f_
// CHECK-NOT: affine.for
// CHECK-NOT: affine.parallel
// CHECK-NOT: memref.
// CHECK: return
func.func @f(%x: tensor<2x4xf64>) -> (f64, f64, f64) {
  %a = memref.alloc() : memref<2x4xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<2x4xf64>, memref<2x4xf64>) -> ()
  %y:3 = affine.parallel (%i, %j) = (0, 0) to (2, 4) step (1, 2) reduce ("addf", "mulf", "maximumf") -> (f64, f64, f64) {
    %v = affine.load %a[%i, %j] : memref<2x4xf64>
    %s = math.sin %v : f64
    affine.yield %s, %v, %s : f64, f64, f64
  }
  return %y#0, %y#1, %y#2 : f64, f64, f64
}
