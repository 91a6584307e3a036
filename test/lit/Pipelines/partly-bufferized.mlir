// torch-mlir takes the tensor of a buffer before it fills the buffer.
// RUN: topos-run %s --entry=early --input=2xf32=3,4 --check --numerics=exact | FileCheck %s --check-prefix=EARLY
// RUN: topos-opt %s --topos-autodiff='func=early mode=vjp' \
// RUN:   | topos-run - --entry=early_vjp --input=2xf32=3,4 --input=2xf32=1 | FileCheck %s --check-prefixes=EARLY,SLOPE
// EARLY: 2xf32=9,16
// SLOPE: 2xf32=6,8
func.func @early(%x: tensor<2xf32>) -> tensor<2xf32> {
  %source = bufferization.to_buffer %x : tensor<2xf32> to memref<2xf32>
  %buffer = memref.alloc() : memref<2xf32>
  %t = bufferization.to_tensor %buffer : memref<2xf32> to tensor<2xf32>
  memref.copy %source, %buffer : memref<2xf32> to memref<2xf32>
  %y = arith.mulf %t, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// Any other tensor holds what its buffer did at that point.
// RUN: topos-run %s --entry=snapshot --input=f32=3 --input=f32=4 --check --numerics=exact | FileCheck %s --check-prefix=SNAPSHOT
// SNAPSHOT: f32=3
// SNAPSHOT-NEXT: f32=4
func.func @snapshot(%a: f32, %b: f32) -> (tensor<f32>, tensor<f32>) {
  %cell = memref.alloc() : memref<f32>
  memref.store %a, %cell[] : memref<f32>
  %first = bufferization.to_tensor %cell : memref<f32> to tensor<f32>
  memref.store %b, %cell[] : memref<f32>
  %second = bufferization.to_tensor %cell : memref<f32> to tensor<f32>
  return %first, %second : tensor<f32>, tensor<f32>
}
