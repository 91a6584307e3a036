// RUN: topos-opt %s -allow-unregistered-dialect --topos-autodiff='func=f wrt=0' | FileCheck %s

// What has no rule is left alone while it is off the path from x to the output.
// CHECK-LABEL: func.func @f_grad(
// CHECK:         "other.constant"
// CHECK:         call @again(%arg1)
// CHECK:         memref.load %arg2
// CHECK:         "other.log"
// CHECK:         call @again(%arg0)
// CHECK:         scf.while
// CHECK:         "other.argmax"
// CHECK:         memref.store %arg0, %alloc
// CHECK:         %[[FACTOR:.*]] = memref.load %arg2
// CHECK:         memref.store %arg0, %arg2
// CHECK:         arith.mulf %{{.*}}, %[[FACTOR]]
func.func @f(%x: f32, %c: f32, %state: memref<f32>) -> (f32, f32, f32) {
  %unknown = "other.constant"(%c) : (f32) -> f32
  %recursive = call @again(%c) : (f32) -> f32
  %loaded = memref.load %state[] : memref<f32>

  "other.log"(%x) : (f32) -> ()
  %aside = call @again(%x) : (f32) -> f32
  %grown = scf.while (%h = %x) : (f32) -> f32 {
    %go = arith.cmpf olt, %h, %c : f32
    scf.condition(%go) %h : f32
  } do {
  ^bb0(%h: f32):
    %next = math.exp %h : f32
    scf.yield %next : f32
  }
  %whole = "other.argmax"(%x) : (f32) -> i32
  %step = arith.sitofp %whole : i32 to f32

  // One store is to other memory, and the other comes after the load.
  %log = memref.alloc() : memref<f32>
  memref.store %x, %log[] : memref<f32>
  %factor = memref.load %state[] : memref<f32>
  memref.store %x, %state[] : memref<f32>

  %0 = arith.mulf %x, %unknown : f32
  %1 = arith.mulf %0, %recursive : f32
  %2 = arith.mulf %1, %loaded : f32
  %3 = arith.mulf %2, %step : f32
  %y = arith.mulf %3, %factor : f32
  return %y, %aside, %grown : f32, f32, f32
}

func.func private @again(%x: f32) -> f32 {
  %y = call @again(%x) : (f32) -> f32
  return %y : f32
}
