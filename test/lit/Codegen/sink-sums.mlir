// DEFINE: %{nests} = topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize \
// DEFINE:   --topos-fuse --topos-merge-nests
// RUN: %{nests} --topos-sink-sums | FileCheck %s
// RUN: %{nests} --topos-sink-sums=numerics=exact | FileCheck %s --check-prefix=EXACT

// EXACT-NOT: tensor<10x512xf32>

!inputs = tensor<10x4x64xf32>
!input = tensor<4x64xf32>
!state = tensor<4x128xf32>
!sum = tensor<64x128xf32>
!rows = tensor<4x128xbf16>
!square = tensor<128x128xbf16>

// The states are stacked, and the inputs are read backwards, as the trips did.
// CHECK-LABEL: @weight_gradient
// CHECK: %[[LOOP:.+]]:2 = scf.for {{.*}} -> (tensor<4x128xf32>, tensor<10x512xf32>)
// CHECK-NOT: ordered
// CHECK: scf.yield
// CHECK: kernel.nest [64, 128, 10, 4] ordered 2
// CHECK: kernel.load %arg0[1, 0, -256, 64] + 2304 :
// CHECK: kernel.load %[[LOOP]]#1[0, 1, 512, 128] :
func.func @weight_gradient(%xs: !inputs, %first: !state) -> !sum {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %c10 = arith.constant 10 : index
  %zero = topos.leaf dense<0.0> : !sum
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %zero, %h = %first) -> (!sum, !state) {
    %t = arith.subi %c9, %i : index
    %x = tensor.extract_slice %xs[%t, 0, 0] [1, 4, 64] [1, 1, 1] : !inputs to !input
    %xt = topos.permute %x order [1, 0] : !input -> tensor<64x4xf32>
    %term = topos.matmul %xt, %h : tensor<64x4xf32>, !state -> !sum
    %next = topos.add %sum, %term : !sum
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : !sum, !state
  }
  return %0#0 : !sum
}

// Additions to what the caller gave keep their order.
// CHECK-LABEL: @running_total
// CHECK: scf.for {{.*}} -> (tensor<64x128xf32>, tensor<4x128xf32>)
// CHECK: kernel.nest [64, 128, 4] ordered 1
func.func @running_total(%xs: !inputs, %first: !state, %start: !sum) -> !sum {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %start, %h = %first) -> (!sum, !state) {
    %x = tensor.extract_slice %xs[%i, 0, 0] [1, 4, 64] [1, 1, 1] : !inputs to !input
    %xt = topos.permute %x order [1, 0] : !input -> tensor<64x4xf32>
    %term = topos.matmul %xt, %h : tensor<64x4xf32>, !state -> !sum
    %next = topos.add %sum, %term : !sum
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : !sum, !state
  }
  return %0#0 : !sum
}

// A loop that keeps nothing per trip gets no stack.
// CHECK-LABEL: @constant_memory
// CHECK: scf.for {{.*}} -> (tensor<128x128xf32>, tensor<4x128xf32>)
// CHECK: kernel.nest [128, 128, 4] ordered 1
func.func @constant_memory(%first: !state) -> tensor<128x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %zero = topos.leaf dense<0.0> : tensor<128x128xf32>
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %zero, %h = %first)
      -> (tensor<128x128xf32>, !state) {
    %ht = topos.permute %h order [1, 0] : !state -> tensor<128x4xf32>
    %term = topos.matmul %ht, %h : tensor<128x4xf32>, !state -> tensor<128x128xf32>
    %next = topos.add %sum, %term : tensor<128x128xf32>
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : tensor<128x128xf32>, !state
  }
  return %0#0 : tensor<128x128xf32>
}

// Ten rows do not pay for a stack of ten billion.
// CHECK-LABEL: @too_many_trips
// CHECK: scf.for {{.*}} -> (tensor<64x128xf32>, tensor<4x128xf32>)
// CHECK: kernel.nest [64, 128, 4] ordered 1
func.func @too_many_trips(%xs: !inputs, %first: !state) -> !sum {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 10000000000 : index
  %zero = topos.leaf dense<0.0> : !sum
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero, %h = %first) -> (!sum, !state) {
    %x = tensor.extract_slice %xs[%i, 0, 0] [1, 4, 64] [1, 1, 1] : !inputs to !input
    %xt = topos.permute %x order [1, 0] : !input -> tensor<64x4xf32>
    %term = topos.matmul %xt, %h : tensor<64x4xf32>, !state -> !sum
    %next = topos.add %sum, %term : !sum
    %square = topos.mul %h, %h : !state
    scf.yield %next, %square : !sum, !state
  }
  return %0#0 : !sum
}

// One sum of 800 ones would stall at 256.
// CHECK-LABEL: @narrow_sum
// CHECK: scf.for
// CHECK: kernel.nest [128, 128, 4] ordered 1
func.func @narrow_sum(%xs: tensor<200x128x4xbf16>, %first: !rows) -> !square {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 200 : index
  %zero = topos.leaf dense<0.0> : !square
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero, %h = %first) -> (!square, !rows) {
    %x = tensor.extract_slice %xs[%i, 0, 0] [1, 128, 4] [1, 1, 1]
        : tensor<200x128x4xbf16> to tensor<128x4xbf16>
    %term = linalg.matmul ins(%x, %h : tensor<128x4xbf16>, !rows) outs(%zero : !square) -> !square
    %next = topos.add %sum, %term : !square
    %square = topos.mul %h, %h : !rows
    scf.yield %next, %square : !square, !rows
  }
  return %0#0 : !square
}
