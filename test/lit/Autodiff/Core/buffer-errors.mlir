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

// Only a whole buffer can be written under two names.
// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %c: i1) -> f32 {
  // expected-note @below {{it may be this buffer}}
  %a = memref.alloca() : memref<2xf32>
  %b = memref.alloca() : memref<1xf32>
  %part = memref.subview %a[0] [1] [1] : memref<2xf32> to memref<1xf32>
  // expected-error @below {{'arith.select': the buffer that it gives may alias another, and one of the two is written}}
  %either = arith.select %c, %part, %b : memref<1xf32>
  // expected-note @below {{this op writes to one of the two}}
  affine.store %x, %either[0] : memref<1xf32>
  // expected-note @below {{the first is still used here}}
  %y = affine.load %a[0] : memref<2xf32>
  return %y : f32
}

// -----

// Each trip makes another buffer, which gets two names.
func.func @f(%x: memref<4xf32>, %n: index) -> memref<4xf32> {
  %u = memref.alloc() : memref<4xf32>
  %v = memref.alloc() : memref<4xf32>
  // expected-error @below {{'scf.for': the buffer that it gives may alias another}}
  %last:2 = scf.for %i = %n to %n step %n iter_args(%p = %u, %q = %v) -> (memref<4xf32>, memref<4xf32>) {
    // expected-note @below {{this op writes to one of the two}}
    linalg.exp ins(%x : memref<4xf32>) outs(%p : memref<4xf32>)
    // expected-note @below {{it may be this buffer}}
    %new = memref.alloc() : memref<4xf32>
    // expected-note @below {{the first is still used here}}
    scf.yield %new, %new : memref<4xf32>, memref<4xf32>
  }
  return %last#1 : memref<4xf32>
}

// -----

// The write would reach the argument.
func.func @f(%x: memref<f32>, %y: memref<f32>, %c: i1, %zero: f32) {
  // expected-error @below {{'scf.execute_region': it is detached, and writes to a buffer}}
  scf.execute_region {
    %either = arith.select %c, %x, %y : memref<f32>
    // expected-note @below {{the buffer is written here}}
    memref.store %zero, %either[] : memref<f32>
    scf.yield
  } {topos.detached}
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
  call @count(%log) : (memref<f32>) -> ()
  // expected-note @below {{the path runs through 'math.exp'}}
  %y = math.exp %x : f32
  return %y : f32
}

func.func private @count(memref<f32>)

// -----

func.func @f(%x: memref<4xf32>, %any: memref<*xf32>) {
  // expected-error @below {{'memref.copy': it uses a buffer that derivatives pass through}}
  memref.copy %any, %x : memref<*xf32> to memref<4xf32>
  return
}

// -----

func.func @f(%x: memref<f32>, %y: memref<f32>) -> f32 {
  %pointer = memref.alloca() : memref<memref<f32>>
  memref.store %y, %pointer[] : memref<memref<f32>>
  // expected-error @below {{is followed only for a variable that is assigned once}}
  memref.store %x, %pointer[] : memref<memref<f32>>
  %p = memref.load %pointer[] : memref<memref<f32>>
  %v = memref.load %p[] : memref<f32>
  return %v : f32
}

// -----

func.func private @scale(f32, memref<f32>) -> f32 attributes {topos.custom_vjp = @rule}
func.func private @rule(f32, memref<f32>, f32, f32) -> f32

func.func @f(%x: f32, %factor: memref<f32>, %next: f32) -> f32 {
  // expected-error @below {{its custom rule runs last, when operand 1 may have changed}}
  %y = call @scale(%x, %factor) : (f32, memref<f32>) -> f32
  // expected-note @below {{this op may write or free that buffer}}
  memref.store %next, %factor[] : memref<f32>
  return %y : f32
}

// -----

// The callee gets its input through memory alone.
memref.global "private" @input : memref<f32> = dense<0.0>

func.func private @again(%c: i1) -> f32 {
  %y = scf.if %c -> f32 {
    %no = arith.constant false
    %v = func.call @again(%no) : (i1) -> f32
    scf.yield %v : f32
  } else {
    %input = memref.get_global @input : memref<f32>
    %v = memref.load %input[] : memref<f32>
    scf.yield %v : f32
  }
  return %y : f32
}

// expected-note @below {{from argument 0}}
func.func @f(%x: f32, %c: i1) -> f32 {
  // expected-note @below {{the global is used here}}
  %input = memref.get_global @input : memref<f32>
  memref.store %x, %input[] : memref<f32>
  // expected-error @below {{it is not inlined, and may use a global buffer}}
  %y = call @again(%c) : (i1) -> f32
  return %y : f32
}
