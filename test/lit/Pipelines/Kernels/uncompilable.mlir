// RUN: topos-opt %s -split-input-file -verify-diagnostics -allow-unregistered-dialect --topos-to-llvm
// RUN: not topos-opt %s -split-input-file -allow-unregistered-dialect --topos-to-llvm=cpu=z80 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CPU
// RUN: not topos-opt %s -split-input-file -allow-unregistered-dialect --topos-to-llvm=target=vax 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TARGET

// CPU: error: unknown CPU 'z80'
// TARGET: error: cannot generate code for the target 'vax'

// expected-error @below {{cannot pass a value of type 'vector<4xf32>' to or from a compiled function}}
func.func @signature(%x: vector<4xf32>) {
  return
}

// -----

func.func @on_tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'other.op' op cannot be compiled: it has no lowering on buffers}}
  %0 = "other.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @on_scalars(%x: f32) -> f32 {
  // expected-error @below {{'other.op' op cannot be compiled: it has no lowering to LLVM}}
  %0 = "other.op"(%x) : (f32) -> f32
  return %0 : f32
}
