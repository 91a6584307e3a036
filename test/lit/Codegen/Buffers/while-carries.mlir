// RUN: topos-opt %s --topos-assign-buffers --topos-simplify --topos-plan-workspace \
// RUN:     --topos-release-buffers | FileCheck %s

// The tensor has another position in each block, and is updated in place in both.
// CHECK-LABEL: @in_place
// CHECK: scf.while
// CHECK-SAME: : (index) -> index
// CHECK-NOT: memref.{{alloc|copy}}
// CHECK: scf.yield
func.func @in_place(%x: tensor<?xf32>, %v: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.while (%i = %c0, %a = %x) : (index, tensor<?xf32>) -> (tensor<?xf32>, index) {
    %b = tensor.insert %v into %a[%i] : tensor<?xf32>
    %go = arith.cmpi slt, %i, %n : index
    scf.condition(%go) %b, %i : tensor<?xf32>, index
  } do {
  ^bb0(%b: tensor<?xf32>, %i: index):
    %c = tensor.insert %v into %b[%c0] : tensor<?xf32>
    %j = arith.addi %i, %c1 : index
    scf.yield %j, %c : index, tensor<?xf32>
  }
  %y = tensor.extract %r#0[%c1] : tensor<?xf32>
  return %y : f32
}

// Static tensors that change places are copied, but nothing is allocated.
// CHECK-LABEL: @swapped
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @swapped(%x: tensor<4xf32>, %w: tensor<4xf32>, %limit: f32) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %r:2 = scf.while (%a = %x, %b = %w) : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %first = tensor.extract %a[%c0] : tensor<4xf32>
    %go = arith.cmpf olt, %first, %limit : f32
    scf.condition(%go) %a, %b : tensor<4xf32>, tensor<4xf32>
  } do {
  ^bb0(%a: tensor<4xf32>, %b: tensor<4xf32>):
    scf.yield %b, %a : tensor<4xf32>, tensor<4xf32>
  }
  return %r#0 : tensor<4xf32>
}

// A stack is allocated and copied only on the trips on which it grows.
// CHECK-LABEL: @growing
// CHECK: scf.while
// CHECK-NOT: memref.{{alloc|copy}}
// CHECK: scf.if
// CHECK: memref.alloc
// CHECK: memref.copy
// CHECK: } else {
// CHECK-NOT: {{memref.alloc|memref.copy|call}}
// CHECK: return
func.func @growing(%v: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.empty(%c1) : tensor<?xf32>
  %r:2 = scf.while (%i = %c0, %stack = %start) : (index, tensor<?xf32>) -> (index, tensor<?xf32>) {
    %go = arith.cmpi slt, %i, %n : index
    scf.condition(%go) %i, %stack : index, tensor<?xf32>
  } do {
  ^bb0(%i: index, %stack: tensor<?xf32>):
    %size = tensor.dim %stack, %c0 : tensor<?xf32>
    %full = arith.cmpi eq, %i, %size : index
    %room = scf.if %full -> tensor<?xf32> {
      %twice = arith.addi %size, %size : index
      %empty = tensor.empty(%twice) : tensor<?xf32>
      %larger = tensor.insert_slice %stack into %empty[0] [%size] [1] : tensor<?xf32> into tensor<?xf32>
      scf.yield %larger : tensor<?xf32>
    } else {
      scf.yield %stack : tensor<?xf32>
    }
    %pushed = tensor.insert %v into %room[%i] : tensor<?xf32>
    %j = arith.addi %i, %c1 : index
    scf.yield %j, %pushed : index, tensor<?xf32>
  }
  %y = tensor.extract %r#1[%c0] : tensor<?xf32>
  return %y : f32
}
