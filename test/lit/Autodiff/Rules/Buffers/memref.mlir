// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: variable
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: f64) -> f64 {
  %cell = memref.alloca() : memref<f64>
  memref.store %x, %cell[] : memref<f64>
  %a = memref.load %cell[] : memref<f64>
  %b = math.sin %a : f64
  memref.store %b, %cell[] : memref<f64>
  %c = memref.load %cell[] : memref<f64>
  %y = arith.mulf %a, %c : f64
  return %y : f64
}

// -----

// case: overwritten_in_a_loop
// extents: 5
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<?xf64>) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf64>
  %a = memref.alloc(%n) : memref<?xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<?xf64>, memref<?xf64>) -> ()
  %m = memref.dim %a, %c0 : memref<?xf64>
  scf.for %i = %c1 to %m step %c1 {
    scf.for %j = %c0 to %i step %c1 {
      %u = memref.load %a[%i] : memref<?xf64>
      %v = memref.load %a[%j] : memref<?xf64>
      %p = arith.mulf %u, %v : f64
      %s = math.cos %p : f64
      memref.store %s, %a[%i] : memref<?xf64>
    }
  }
  %y = bufferization.to_tensor %a restrict : memref<?xf64> to tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

// case: store_under_a_condition
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<4xf64>) -> tensor<4xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f64
  %a = memref.alloc() : memref<4xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<4xf64>, memref<4xf64>) -> ()
  scf.for %i = %c0 to %c4 step %c1 {
    %v = memref.load %a[%i] : memref<4xf64>
    %positive = arith.cmpf ogt, %v, %zero : f64
    scf.if %positive {
      %first = memref.load %a[%c0] : memref<4xf64>
      %p = arith.mulf %v, %first : f64
      memref.store %p, %a[%c0] : memref<4xf64>
    }
  }
  %y = bufferization.to_tensor %a restrict : memref<4xf64> to tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

// case: while_on_variables
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: f64) -> f64 {
  %limit = arith.constant 5.0 : f64
  %total = memref.alloca() : memref<1xf64>
  %c0 = arith.constant 0 : index
  memref.store %x, %total[%c0] : memref<1xf64>
  scf.while : () -> () {
    %t = memref.load %total[%c0] : memref<1xf64>
    %go = arith.cmpf olt, %t, %limit : f64
    scf.condition(%go)
  } do {
    %t = memref.load %total[%c0] : memref<1xf64>
    %e = math.exp %x : f64
    %next = arith.addf %t, %e : f64
    memref.store %next, %total[%c0] : memref<1xf64>
    scf.yield
  }
  %y = memref.load %total[%c0] : memref<1xf64>
  return %y : f64
}

// -----

// case: subviews_that_overlap
// integers: [1]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3x4xf64>, %k: index) -> tensor<3x4xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<3x4xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<3x4xf64>, memref<3x4xf64>) -> ()
  %row = memref.subview %a[%k, 0] [1, 4] [1, 1] : memref<3x4xf64> to memref<4xf64, strided<[1], offset: ?>>
  %odd = memref.subview %row[1] [2] [2] : memref<4xf64, strided<[1], offset: ?>> to memref<2xf64, strided<[2], offset: ?>>
  %column = memref.subview %a[0, 3] [3, 1] [1, 1] : memref<3x4xf64> to memref<3xf64, strided<[4], offset: 3>>
  %u = memref.load %odd[%c0] : memref<2xf64, strided<[2], offset: ?>>
  %s = math.sin %u : f64
  memref.store %s, %odd[%c1] : memref<2xf64, strided<[2], offset: ?>>
  %v = memref.load %column[%c1] : memref<3xf64, strided<[4], offset: 3>>
  %p = arith.mulf %v, %u : f64
  memref.store %p, %column[%c0] : memref<3xf64, strided<[4], offset: 3>>
  %corner = memref.subview %a[2, 0] [1, 2] [1, 1] : memref<3x4xf64> to memref<2xf64, strided<[1], offset: 8>>
  linalg.copy ins(%odd : memref<2xf64, strided<[2], offset: ?>>) outs(%corner : memref<2xf64, strided<[1], offset: 8>>)
  %y = bufferization.to_tensor %a restrict : memref<3x4xf64> to tensor<3x4xf64>
  return %y : tensor<3x4xf64>
}

// -----

// case: reshaped_and_transposed
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<2x3xf64>, %w: tensor<3x2xf64>) -> tensor<2x3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %a = memref.alloc() : memref<2x3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<2x3xf64>, memref<2x3xf64>) -> ()
  %b = memref.alloc() : memref<3x2xf64>
  bufferization.materialize_in_destination %w in writable %b : (tensor<3x2xf64>, memref<3x2xf64>) -> ()
  %flat = memref.collapse_shape %a [[0, 1]] : memref<2x3xf64> into memref<6xf64>
  %tall = memref.expand_shape %flat [[0, 1]] output_shape [3, 2] : memref<6xf64> into memref<3x2xf64>
  %turned = memref.transpose %a (i, j) -> (j, i) : memref<2x3xf64> to memref<3x2xf64, strided<[1, 3]>>
  linalg.mul ins(%tall, %b : memref<3x2xf64>, memref<3x2xf64>) outs(%b : memref<3x2xf64>)
  linalg.mul ins(%turned, %b : memref<3x2xf64, strided<[1, 3]>>, memref<3x2xf64>)
      outs(%turned : memref<3x2xf64, strided<[1, 3]>>)
  %u = memref.load %flat[%c4] : memref<6xf64>
  %v = memref.load %turned[%c0, %c1] : memref<3x2xf64, strided<[1, 3]>>
  %p = arith.mulf %u, %v : f64
  memref.store %p, %tall[%c1, %c0] : memref<3x2xf64>
  %y = bufferization.to_tensor %a restrict : memref<2x3xf64> to tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: reinterpreted
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<2x3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<2x3xf64>, memref<2x3xf64>) -> ()
  %diagonal = memref.reinterpret_cast %a to offset: [1], sizes: [2], strides: [4]
      : memref<2x3xf64> to memref<2xf64, strided<[4], offset: 1>>
  linalg.exp ins(%diagonal : memref<2xf64, strided<[4], offset: 1>>) outs(%diagonal : memref<2xf64, strided<[4], offset: 1>>)
  %shape = memref.alloca() : memref<1xindex>
  %c6 = arith.constant 6 : index
  memref.store %c6, %shape[%c0] : memref<1xindex>
  %flat = memref.reshape %a(%shape) : (memref<2x3xf64>, memref<1xindex>) -> memref<6xf64>
  %u = memref.load %flat[%c1] : memref<6xf64>
  %v = memref.load %diagonal[%c1] : memref<2xf64, strided<[4], offset: 1>>
  %p = arith.mulf %u, %v : f64
  memref.store %p, %flat[%c0] : memref<6xf64>
  %y = bufferization.to_tensor %a restrict : memref<2x3xf64> to tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: linalg_on_buffers
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<2x3xf64>, %w: tensor<3x2xf64>) -> tensor<2x2xf64> {
  %zero = arith.constant 0.0 : f64
  %a = bufferization.to_buffer %x read_only : tensor<2x3xf64> to memref<2x3xf64>
  %b = bufferization.to_buffer %w read_only : tensor<3x2xf64> to memref<3x2xf64>
  %c = memref.alloc() : memref<2x2xf64>
  linalg.fill ins(%zero : f64) outs(%c : memref<2x2xf64>)
  linalg.matmul ins(%a, %b : memref<2x3xf64>, memref<3x2xf64>) outs(%c : memref<2x2xf64>)
  linalg.tanh ins(%c : memref<2x2xf64>) outs(%c : memref<2x2xf64>)
  %d = bufferization.clone %c : memref<2x2xf64> to memref<2x2xf64>
  linalg.matmul ins(%c, %c : memref<2x2xf64>, memref<2x2xf64>) outs(%d : memref<2x2xf64>)
  memref.dealloc %c : memref<2x2xf64>
  %y = bufferization.to_tensor %d restrict : memref<2x2xf64> to tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}

// -----

// case: linalg_that_reads_what_it_wrote
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<4xf64>) -> tensor<4xf64> {
  %a = memref.alloc() : memref<4xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<4xf64>, memref<4xf64>) -> ()
  %early = memref.subview %a[0] [3] [1] : memref<4xf64> to memref<3xf64, strided<[1]>>
  %late = memref.subview %a[1] [3] [1] : memref<4xf64> to memref<3xf64, strided<[1], offset: 1>>
  linalg.mul ins(%early, %late : memref<3xf64, strided<[1]>>, memref<3xf64, strided<[1], offset: 1>>)
      outs(%late : memref<3xf64, strided<[1], offset: 1>>)
  %y = bufferization.to_tensor %a restrict : memref<4xf64> to tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

// case: two_buffers_that_swap
// integers: [3]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3xf64>, %n: index) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<3xf64>, memref<3xf64>) -> ()
  %b = memref.alloc() : memref<3xf64>
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%old = %a, %new = %b) -> (memref<3xf64>, memref<3xf64>) {
    linalg.tanh ins(%old : memref<3xf64>) outs(%new : memref<3xf64>)
    scf.yield %new, %old : memref<3xf64>, memref<3xf64>
  }
  %y = bufferization.to_tensor %last#0 restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: carried_unchanged
// integers: [2]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3xf64>, %n: index) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<3xf64>, memref<3xf64>) -> ()
  %same = scf.for %i = %c0 to %n step %c1 iter_args(%h = %a) -> memref<3xf64> {
    linalg.mul ins(%h, %a : memref<3xf64>, memref<3xf64>) outs(%h : memref<3xf64>)
    scf.yield %h : memref<3xf64>
  }
  %y = bufferization.to_tensor %a restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: chosen_and_only_read
// integers: [true]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3xf64>, %w: tensor<3xf64>, %c: i1) -> tensor<3xf64> {
  %a = memref.alloc() : memref<3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<3xf64>, memref<3xf64>) -> ()
  %b = memref.alloc() : memref<3xf64>
  bufferization.materialize_in_destination %w in writable %b : (tensor<3xf64>, memref<3xf64>) -> ()
  %either = arith.select %c, %a, %b : memref<3xf64>
  %out = memref.alloc() : memref<3xf64>
  linalg.mul ins(%either, %b : memref<3xf64>, memref<3xf64>) outs(%out : memref<3xf64>)
  %y = bufferization.to_tensor %out restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: parallel_and_atomic
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<4xf64>) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f64
  %bins = memref.alloc() : memref<2xf64>
  scf.forall (%i) in (2) {
    memref.store %one, %bins[%i] : memref<2xf64>
  }
  scf.parallel (%i) = (%c0) to (%c4) step (%c1) {
    %v = tensor.extract %x[%i] : tensor<4xf64>
    %bin = arith.remui %i, %c2 : index
    %s = math.sin %v : f64
    %old = memref.atomic_rmw addf %s, %bins[%bin] : (f64, memref<2xf64>) -> f64
  }
  %y = bufferization.to_tensor %bins restrict : memref<2xf64> to tensor<2xf64>
  return %y : tensor<2xf64>
}

// -----

// case: callee_given_one_buffer_twice
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<2xf64>) -> tensor<2xf64> {
  %a = memref.alloc() : memref<2xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<2xf64>, memref<2xf64>) -> ()
  call @spread(%a, %a) {topos.checkpoint} : (memref<2xf64>, memref<2xf64>) -> ()
  %y = bufferization.to_tensor %a restrict : memref<2xf64> to tensor<2xf64>
  return %y : tensor<2xf64>
}

func.func private @spread(%in: memref<2xf64>, %out: memref<2xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %u = memref.load %in[%c1] : memref<2xf64>
  %s = math.sin %u : f64
  memref.store %s, %out[%c0] : memref<2xf64>
  %v = memref.load %in[%c0] : memref<2xf64>
  %p = arith.mulf %u, %v : f64
  memref.store %p, %out[%c1] : memref<2xf64>
  return
}

// -----

// case: placed_tensors
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3xf64>) -> tensor<3xf64> {
  %copy = bufferization.alloc_tensor() copy(%x) : tensor<3xf64>
  %s = math.sin %copy : tensor<3xf64>
  %place = bufferization.alloc_tensor() : tensor<3xf64>
  %y = bufferization.materialize_in_destination %s in %place : (tensor<3xf64>, tensor<3xf64>) -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: vectors
// no stock lowering
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<6xf64>) -> tensor<6xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %mask = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  %a = memref.alloc() : memref<6xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<6xf64>, memref<6xf64>) -> ()
  %u = vector.load %a[%c1] : memref<6xf64>, vector<4xf64>
  %v = vector.maskedload %a[%c0], %mask, %u : memref<6xf64>, vector<4xi1>, vector<4xf64> into vector<4xf64>
  %p = arith.mulf %u, %v : vector<4xf64>
  vector.store %p, %a[%c0] : memref<6xf64>, vector<4xf64>
  %w = vector.mask %mask { vector.transfer_read %a[%c1], %zero : memref<6xf64>, vector<4xf64> } : vector<4xi1> -> vector<4xf64>
  %q = arith.mulf %w, %u : vector<4xf64>
  vector.transfer_write %q, %a[%c1], %mask : vector<4xf64>, memref<6xf64>
  %y = bufferization.to_tensor %a restrict : memref<6xf64> to tensor<6xf64>
  return %y : tensor<6xf64>
}

// -----

// case: grown_by_realloc
// no stock lowering
// integers: [3]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: f64, %n: index) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc(%c1) : memref<?xf64>
  memref.store %x, %first[%c0] : memref<?xf64>
  %all = scf.for %i = %c0 to %n step %c1 iter_args(%list = %first) -> memref<?xf64> {
    %end = arith.addi %i, %c1 : index
    %size = arith.addi %end, %c1 : index
    %longer = memref.realloc %list(%size) : memref<?xf64> to memref<?xf64>
    %last = memref.load %longer[%i] : memref<?xf64>
    %next = math.cos %last : f64
    memref.store %next, %longer[%end] : memref<?xf64>
    scf.yield %longer : memref<?xf64>
  }
  %y = bufferization.to_tensor %all restrict : memref<?xf64> to tensor<?xf64>
  return %y : tensor<?xf64>
}

// -----

// case: tile_in_bytes
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: tensor<3xf64>) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %given = bufferization.to_buffer %x : tensor<3xf64> to memref<3xf64>
  %bytes = memref.alloc() : memref<24xi8>
  %tile = memref.view %bytes[%c0][] : memref<24xi8> to memref<3xf64>
  linalg.exp ins(%given : memref<3xf64>) outs(%tile : memref<3xf64>)
  %out = bufferization.clone %tile : memref<3xf64> to memref<3xf64>
  memref.dealloc %bytes : memref<24xi8>
  %y = bufferization.to_tensor %out restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: scope_without_buffers
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK-NOT: to_buffer
// CHECK: return
func.func @f(%x: f64) -> f64 {
  %y = memref.alloca_scope -> f64 {
    %e = math.exp %x : f64
    memref.alloca_scope.return %e : f64
  }
  return %y : f64
}

// -----

// No trip may reshape the whole buffer, or the loop would take quadratic time.
// case: flattened_for_a_loop
// CHECK-LABEL: func.func @f_
// CHECK: scf.for
// CHECK-NOT: tensor.reshape
// CHECK: scf.yield
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %given = bufferization.to_buffer %x : tensor<2x3xf64> to memref<2x3xf64>
  %a = bufferization.clone %given : memref<2x3xf64> to memref<2x3xf64>
  %in = memref.collapse_shape %given [[0, 1]] : memref<2x3xf64> into memref<6xf64>
  %out = memref.collapse_shape %a [[0, 1]] : memref<2x3xf64> into memref<6xf64>
  affine.for %i = 0 to 4 step 2 {
    %from = memref.subview %in[%i] [2] [1] : memref<6xf64> to memref<2xf64, strided<[1], offset: ?>>
    %to = memref.subview %out[%i] [2] [1] : memref<6xf64> to memref<2xf64, strided<[1], offset: ?>>
    linalg.exp ins(%from : memref<2xf64, strided<[1], offset: ?>>)
        outs(%to : memref<2xf64, strided<[1], offset: ?>>)
  }
  %y = bufferization.to_tensor %a restrict : memref<2x3xf64> to tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// No derivative passes through the buffer, but the reverse sweep needs what it held.
// case: overwritten_under_its_tensor
// CHECK-LABEL: func.func @f_
func.func @f(%x: tensor<3xf64>) -> tensor<3xf64> {
  %two = arith.constant 2.0 : f64
  %three = arith.constant 3.0 : f64
  %scale = memref.alloc() : memref<3xf64>
  linalg.fill ins(%two : f64) outs(%scale : memref<3xf64>)
  %lent = bufferization.to_tensor %scale restrict : memref<3xf64> to tensor<3xf64>
  %y = arith.mulf %x, %lent : tensor<3xf64>
  linalg.fill ins(%three : f64) outs(%scale : memref<3xf64>)
  return %y : tensor<3xf64>
}
