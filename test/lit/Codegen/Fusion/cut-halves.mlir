// RUN: topos-opt %s --split-input-file --verify-diagnostics --topos-decompose --topos-normalize --topos-fuse \
// RUN:   --topos-cut-halves='seeds=1 outputs=1' | FileCheck %s

// Fusion has moved the square into its reader, so only the exponential is kept. The backward half
// takes no primal that it does not read.
// CHECK-LABEL: func.func @fused_forward
// CHECK-SAME: -> (tensor<8xf32>, tensor<8xf32>)
// CHECK: math.exp
// CHECK-LABEL: func.func @fused_backward
// CHECK-SAME: topos_kernel.primals = array<i64: 1>
// CHECK-NOT: math.exp
func.func @fused(%x: tensor<8xf32>, %y: tensor<8xf32>, %seed: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %power = math.exp %x : tensor<8xf32>
  %square = arith.mulf %y, %y : tensor<8xf32>
  %output = arith.mulf %power, %square : tensor<8xf32>
  %scaled = arith.mulf %seed, %square : tensor<8xf32>
  %gradient = arith.mulf %scaled, %power : tensor<8xf32>
  return %output, %gradient : tensor<8xf32>, tensor<8xf32>
}

// -----

// A check runs as early as it can, and a constant is made twice.
// CHECK-LABEL: func.func @checks_forward(%arg0: f32) -> f32
// CHECK: cf.assert {{.*}} "primal"
// CHECK-NOT: cf.assert
// CHECK-LABEL: func.func @checks_backward(%arg0: f32) -> f32
// CHECK: arith.constant
// CHECK-NOT: "primal"
// CHECK: cf.assert {{.*}} "seed"
func.func @checks(%x: f32, %seed: f32) -> (f32, f32) {
  %zero = arith.constant 0.0 : f32
  %late = arith.cmpf ogt, %seed, %zero : f32
  cf.assert %late, "seed"
  %early = arith.cmpf ogt, %x, %zero : f32
  cf.assert %early, "primal"
  return %x, %seed : f32, f32
}

// -----

// expected-error @below {{an output depends on a seed}}
func.func @seeded(%seed: f32) -> f32 {
  return %seed : f32
}

// -----

// expected-error @below {{expected a function of one block, with at least 1 arguments and 1 results}}
func.func @short() {
  return
}

// -----

func.func @buffers(%seed: f32) -> f32 {
  // expected-error @below {{a function with buffers cannot be cut in halves}}
  %buffer = memref.alloc() : memref<f32>
  %value = memref.load %buffer[] : memref<f32>
  return %value : f32
}
