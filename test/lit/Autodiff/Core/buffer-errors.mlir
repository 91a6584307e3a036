// RUN: topos-opt %s -split-input-file -verify-diagnostics -allow-unregistered-dialect --topos-autodiff='func=f mode=vjp wrt=0'

// A refusal names the op that keeps a buffer in memory, not the store into it.

// expected-note @below {{from argument 0}}
func.func @f(%x: f32) -> f32 {
  %cell = memref.alloca() : memref<f32>
  memref.store %x, %cell[] : memref<f32>
  // expected-error @below {{cannot differentiate 'func.call': it is given a buffer that derivatives pass through; give the callee a body}}
  call @double(%cell) : (memref<f32>) -> ()
  %y = memref.load %cell[] : memref<f32>
  return %y : f32
}

func.func private @double(memref<f32>)

// -----

func.func @f(%x: memref<4xf32>) -> f32 {
  // expected-error @below {{cannot differentiate 'other.sum': it uses a buffer that derivatives pass through}}
  %y = "other.sum"(%x) : (memref<4xf32>) -> f32
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %c: i1) -> f32 {
  // expected-note @below {{it may be this buffer}}
  %a = memref.alloca() : memref<f32>
  %b = memref.alloca() : memref<f32>
  // expected-error @below {{'arith.select': the buffer that it gives may alias another, and one of the two is written}}
  %either = arith.select %c, %a, %b : memref<f32>
  // expected-note @below {{this op writes to one of the two}}
  memref.store %x, %either[] : memref<f32>
  // expected-note @below {{the first is still used here}}
  %y = memref.load %a[] : memref<f32>
  return %y : f32
}

// -----

// The caller sees the buffer that the loop writes under another name.
// expected-note @below {{it may be this buffer}}
func.func @f(%x: memref<4xf32>, %n: index) {
  %spare = memref.alloc() : memref<4xf32>
  // expected-error @below {{'scf.for': the buffer that it gives may alias another}}
  %last:2 = scf.for %i = %n to %n step %n iter_args(%old = %x, %new = %spare) -> (memref<4xf32>, memref<4xf32>) {
    // expected-note @below {{this op writes to one of the two}}
    linalg.exp ins(%old : memref<4xf32>) outs(%new : memref<4xf32>)
    scf.yield %new, %old : memref<4xf32>, memref<4xf32>
  }
  return
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %bytes: memref<4xi8>) -> f32 {
  %c0 = arith.constant 0 : index
  // expected-error @below {{'memref.view': the buffer that it gives may be any other}}
  %cell = memref.view %bytes[%c0][] : memref<4xi8> to memref<f32>
  memref.store %x, %cell[] : memref<f32>
  %y = memref.load %cell[] : memref<f32>
  return %y : f32
}

// -----

func.func @f(%x: memref<f32>) {
  // expected-error @below {{'other.later': its region uses a buffer that derivatives pass through}}
  "other.later"() ({
    // expected-note @below {{the buffer is used here}}
    %v = memref.load %x[] : memref<f32>
    "other.end"() : () -> ()
  }) : () -> ()
  return
}

// -----

func.func @f(%x: memref<2xf32>, %zero: f32) {
  // expected-error @below {{'scf.for': it is detached, and writes to a buffer}}
  affine.for %i = 0 to 1 {
    // expected-note @below {{the buffer is written here}}
    affine.store %zero, %x[%i] : memref<2xf32>
  } {topos.detached}
  return
}

// -----

func.func @f(%x: memref<f32>) -> f32 {
  %y = memref.load %x[] : memref<f32>
  // expected-error @below {{it frees a buffer that belongs to the caller}}
  memref.dealloc %x : memref<f32>
  return %y : f32
}

// -----

// expected-error @below {{it returns no float, and writes none of the buffers in wrt; list its output buffers there too}}
func.func @f(%in: memref<4xf32>, %out: memref<4xf32>) {
  linalg.exp ins(%in : memref<4xf32>) outs(%out : memref<4xf32>)
  return
}

// -----

// expected-error @below {{has a stride of 0}}
func.func @f(%x: memref<4xf32, strided<[0]>>, %y: f32) -> f32 {
  return %y : f32
}

// -----

// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %log: memref<f32>) -> f32 {
  // expected-error @below {{a checkpoint is run again, so it cannot use memrefs}}
  %y = call @scale(%x, %log) {topos.checkpoint} : (f32, memref<f32>) -> f32
  return %y : f32
}

func.func @scale(%x: f32, %log: memref<f32>) -> f32 {
  memref.store %x, %log[] : memref<f32>
  // expected-note @below {{the path runs through 'math.exp'}}
  %y = math.exp %x : f32
  return %y : f32
}
