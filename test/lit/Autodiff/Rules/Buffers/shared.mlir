// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: variable_written_under_two_names
// integers: [true]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: f64, %c: i1) -> (f64, f64) {
  %a = memref.alloca() : memref<f64>
  %b = memref.alloca() : memref<f64>
  memref.store %x, %a[] : memref<f64>
  memref.store %x, %b[] : memref<f64>
  %either = arith.select %c, %a, %b : memref<f64>
  %e = math.exp %x : f64
  memref.store %e, %either[] : memref<f64>
  linalg.mul ins(%a, %b : memref<f64>, memref<f64>) outs(%a : memref<f64>)
  %y = memref.load %either[] : memref<f64>
  %z = memref.load %b[] : memref<f64>
  return %y, %z : f64, f64
}

// -----

// case: chosen_among_the_chosen
// extents: 3
// integers: [false, true]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<?xf64>, %c: i1, %d: i1) -> (tensor<?xf64>, tensor<?xf64>) {
  %given = bufferization.to_buffer %x : tensor<?xf64> to memref<?xf64>
  %a = bufferization.clone %given : memref<?xf64> to memref<?xf64>
  %first = scf.if %c -> memref<?xf64> {
    scf.yield %a : memref<?xf64>
  } else {
    %own = bufferization.clone %a : memref<?xf64> to memref<?xf64>
    scf.yield %own : memref<?xf64>
  }
  %second = arith.select %d, %first, %a : memref<?xf64>
  linalg.tanh ins(%a : memref<?xf64>) outs(%second : memref<?xf64>)
  linalg.mul ins(%first, %given : memref<?xf64>, memref<?xf64>) outs(%a : memref<?xf64>)
  %y = bufferization.to_tensor %first restrict : memref<?xf64> to tensor<?xf64>
  %z = bufferization.to_tensor %a restrict : memref<?xf64> to tensor<?xf64>
  return %y, %z : tensor<?xf64>, tensor<?xf64>
}

// -----

// case: reversed_into_what_may_be_itself
// integers: [true]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<4xf64>, %c: i1) -> tensor<4xf64> {
  %given = bufferization.to_buffer %x : tensor<4xf64> to memref<4xf64>
  %a = bufferization.clone %given : memref<4xf64> to memref<4xf64>
  %b = bufferization.clone %given : memref<4xf64> to memref<4xf64>
  %either = arith.select %c, %a, %b : memref<4xf64>
  linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>],
                  iterator_types = ["parallel"]}
      ins(%a : memref<4xf64>) outs(%either : memref<4xf64>) {
  ^bb0(%in: f64, %out: f64):
    %s = math.sin %in : f64
    linalg.yield %s : f64
  }
  %y = bufferization.to_tensor %a restrict : memref<4xf64> to tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

// case: swapped_and_read_by_the_old_name
// integers: [3]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3xf64>, %n: index) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %given = bufferization.to_buffer %x : tensor<3xf64> to memref<3xf64>
  %a = bufferization.clone %given : memref<3xf64> to memref<3xf64>
  %b = bufferization.clone %given : memref<3xf64> to memref<3xf64>
  %last:2 = scf.for %t = %c0 to %n step %c1 iter_args(%old = %a, %new = %b)
      -> (memref<3xf64>, memref<3xf64>) {
    affine.for %i = 1 to 3 {
      %left = affine.load %old[%i - 1] : memref<3xf64>
      %here = affine.load %old[%i] : memref<3xf64>
      %p = arith.mulf %left, %here : f64
      affine.store %p, %new[%i] : memref<3xf64>
    }
    scf.yield %new, %old : memref<3xf64>, memref<3xf64>
  }
  %y = bufferization.to_tensor %a restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}
