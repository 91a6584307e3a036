// DEFINE: %{nests} = topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize \
// DEFINE:   --topos-fuse --topos-merge-nests
// RUN: %{nests} --topos-sink-sums | FileCheck %s
// RUN: %{nests} --topos-sink-sums=numerics=exact | FileCheck %s --check-prefix=EXACT

// EXACT-NOT: tensor<10x128xf32>

!inputs = tensor<10x4x16xf32>
!input = tensor<4x16xf32>
!state = tensor<4x32xf32>
!sum = tensor<16x32xf32>

// The states are stacked, and the inputs are read backwards, as the trips did.
// CHECK-LABEL: @weight_gradient
// CHECK: %[[LOOP:.+]]:2 = scf.for {{.*}} -> (tensor<4x32xf32>, tensor<10x128xf32>)
// CHECK-NOT: ordered
// CHECK: scf.yield
// CHECK: kernel.nest [16, 32, 10, 4] ordered 2
// CHECK: kernel.load %arg0[1, 0, -64, 16] + 576 :
// CHECK: kernel.load %[[LOOP]]#1[0, 1, 128, 32] :
func.func @weight_gradient(%xs: !inputs, %first: !state) -> !sum {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %c10 = arith.constant 10 : index
  %zero = topos.leaf dense<0.0> : !sum
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %zero, %h = %first) -> (!sum, !state) {
    %t = arith.subi %c9, %i : index
    %x = tensor.extract_slice %xs[%t, 0, 0] [1, 4, 16] [1, 1, 1] : !inputs to !input
    %xt = topos.permute %x order [1, 0] : !input -> tensor<16x4xf32>
    %term = topos.matmul %xt, %h : tensor<16x4xf32>, !state -> !sum
    %next = topos.add %sum, %term : !sum
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : !sum, !state
  }
  return %0#0 : !sum
}

// Additions to what the caller gave keep their order.
// CHECK-LABEL: @running_total
// CHECK: scf.for {{.*}} -> (tensor<16x32xf32>, tensor<4x32xf32>)
// CHECK: kernel.nest [16, 32, 4] ordered 1
func.func @running_total(%xs: !inputs, %first: !state, %start: !sum) -> !sum {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %start, %h = %first) -> (!sum, !state) {
    %x = tensor.extract_slice %xs[%i, 0, 0] [1, 4, 16] [1, 1, 1] : !inputs to !input
    %xt = topos.permute %x order [1, 0] : !input -> tensor<16x4xf32>
    %term = topos.matmul %xt, %h : tensor<16x4xf32>, !state -> !sum
    %next = topos.add %sum, %term : !sum
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : !sum, !state
  }
  return %0#0 : !sum
}

// A loop that keeps nothing per trip gets no stack.
// CHECK-LABEL: @constant_memory
// CHECK: scf.for {{.*}} -> (tensor<32x32xf32>, tensor<4x32xf32>)
// CHECK: kernel.nest [32, 32, 4] ordered 1
func.func @constant_memory(%first: !state) -> tensor<32x32xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %zero = topos.leaf dense<0.0> : tensor<32x32xf32>
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %zero, %h = %first)
      -> (tensor<32x32xf32>, !state) {
    %ht = topos.permute %h order [1, 0] : !state -> tensor<32x4xf32>
    %term = topos.matmul %ht, %h : tensor<32x4xf32>, !state -> tensor<32x32xf32>
    %next = topos.add %sum, %term : tensor<32x32xf32>
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : tensor<32x32xf32>, !state
  }
  return %0#0 : tensor<32x32xf32>
}
