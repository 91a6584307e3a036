// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize --topos-fuse \
// RUN:   --topos-merge-nests --topos-group --topos-assign-buffers --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=memref.copy

// CHECK-LABEL: @result_goes_to_the_caller
// CHECK-SAME: %[[OUT:[a-z0-9]+]]: memref<8xf32> {kernel.result = 0 : i64})
// CHECK: outs(%[[OUT]] :
func.func @result_goes_to_the_caller(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = topos.neg %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @in_place(%arg0: memref<8xf32>, %arg1: memref<8xf32>) {
// CHECK: outs(%arg0 :
func.func @in_place(%w: tensor<8xf32>, %g: tensor<8xf32>) -> (tensor<8xf32> {topos.in_place = 0}) {
  %0 = topos.sub %w, %g : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// A transposition reads elements that it has overwritten, so it needs a temporary.
// CHECK-LABEL: @not_elementwise
// CHECK: %[[T:.+]] = memref.alloc
// CHECK: memref.copy %[[T]], %arg0
func.func @not_elementwise(%w: tensor<4x4xf32>) -> (tensor<4x4xf32> {topos.in_place = 0}) {
  %0 = topos.permute %w order [1, 0] : tensor<4x4xf32> -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: @swap
// CHECK: %[[A:.+]] = memref.alloc
// CHECK: memref.copy %arg1, %[[A]]
// CHECK: %[[B:.+]] = memref.alloc
// CHECK: memref.copy %arg0, %[[B]]
// CHECK: memref.copy %[[A]], %arg0
// CHECK: memref.copy %[[B]], %arg1
func.func @swap(%a: tensor<8xf32>, %b: tensor<8xf32>)
    -> (tensor<8xf32> {topos.in_place = 0}, tensor<8xf32> {topos.in_place = 1}) {
  return %b, %a : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @checks_come_before_writes
// CHECK-COUNT-2: cf.assert
// CHECK: outs(%arg0, %arg1 :
func.func @checks_come_before_writes(%a: tensor<8xf32>, %b: tensor<8xf32>, %new: tensor<2xf32>,
                                     %i: tensor<i32>, %j: tensor<i32>)
    -> (tensor<8xf32> {topos.in_place = 0}, tensor<8xf32> {topos.in_place = 1}) {
  %0 = topos.update_at %a, %new, %i axis 0 : tensor<8xf32>, tensor<2xf32>, tensor<i32> -> tensor<8xf32>
  %1 = topos.update_at %b, %new, %j axis 0 : tensor<8xf32>, tensor<2xf32>, tensor<i32> -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// Both the state and the rows are computed where the caller wants them.
// CHECK-LABEL: @loop
// CHECK: scf.for
// CHECK-NOT: iter_args
// CHECK: outs(%arg0, %arg1 :
func.func @loop(%x: tensor<8xf32>) -> (tensor<8xf32> {topos.in_place = 0}, tensor<100x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %empty = tensor.empty() : tensor<100x8xf32>
  %0:2 = scf.for %i = %c0 to %c100 step %c1 iter_args(%state = %x, %rows = %empty)
      -> (tensor<8xf32>, tensor<100x8xf32>) {
    %next = topos.map tanh %state : tensor<8xf32>
    %more = tensor.insert_slice %next into %rows[%i, 0] [1, 8] [1, 1]
        : tensor<8xf32> into tensor<100x8xf32>
    scf.yield %next, %more : tensor<8xf32>, tensor<100x8xf32>
  }
  return %0#0, %0#1 : tensor<8xf32>, tensor<100x8xf32>
}
