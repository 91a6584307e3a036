// RUN: topos-opt %s --topos-assign-buffers --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=memref.copy

// CHECK-LABEL: @result_goes_to_the_caller
// CHECK-SAME: %[[OUT:[a-z0-9]+]]: memref<8xf32> {topos_kernel.result = 0 : i64})
// CHECK: outs(%[[OUT]] :
func.func @result_goes_to_the_caller(%arg0: tensor<8xf32>) -> tensor<8xf32> {
  %0 = tensor.empty() : tensor<8xf32>
  %1 = topos_kernel.launch ins(%arg0 : tensor<8xf32>) outs(%0 : tensor<8xf32>) {
  ^bb0(%arg1: index, %arg2: tensor<8xf32>, %arg3: tensor<8xf32>):
    %2 = topos_kernel.nest [8] {
      %3 = topos_kernel.load %arg2[1] : tensor<8xf32>
      %4 = arith.negf %3 : f32
      %5 = topos_kernel.store %4, %arg3[1] : tensor<8xf32>
      topos_kernel.yield %5 : tensor<8xf32>
    } : tensor<8xf32>
    topos_kernel.yield %2 : tensor<8xf32>
  } -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @in_place(%arg0: memref<8xf32>, %arg1: memref<8xf32>) {
// CHECK: outs(%arg0 :
func.func @in_place(%arg0: tensor<8xf32>, %arg1: tensor<8xf32>) -> (tensor<8xf32> {topos.in_place = 0 : i64}) {
  %0 = tensor.empty() : tensor<8xf32>
  %1 = topos_kernel.launch ins(%arg0, %arg1 : tensor<8xf32>, tensor<8xf32>) outs(%0 : tensor<8xf32>) {
  ^bb0(%arg2: index, %arg3: tensor<8xf32>, %arg4: tensor<8xf32>, %arg5: tensor<8xf32>):
    %2 = topos_kernel.nest [8] {
      %3 = topos_kernel.load %arg3[1] : tensor<8xf32>
      %4 = topos_kernel.load %arg4[1] : tensor<8xf32>
      %5 = arith.subf %3, %4 : f32
      %6 = topos_kernel.store %5, %arg5[1] : tensor<8xf32>
      topos_kernel.yield %6 : tensor<8xf32>
    } : tensor<8xf32>
    topos_kernel.yield %2 : tensor<8xf32>
  } -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// A transposition reads elements that it has overwritten, so it needs a temporary.
// CHECK-LABEL: @not_elementwise
// CHECK: %[[T:.+]] = memref.alloc
// CHECK: memref.copy %[[T]], %arg0
func.func @not_elementwise(%arg0: tensor<4x4xf32>) -> (tensor<4x4xf32> {topos.in_place = 0 : i64}) {
  %0 = tensor.empty() : tensor<4x4xf32>
  %1 = topos_kernel.launch ins(%arg0 : tensor<4x4xf32>) outs(%0 : tensor<4x4xf32>) {
  ^bb0(%arg1: index, %arg2: tensor<4x4xf32>, %arg3: tensor<4x4xf32>):
    %2 = topos_kernel.nest [4, 4] {
      %3 = topos_kernel.load %arg2[1, 4] : tensor<4x4xf32>
      %4 = topos_kernel.store %3, %arg3[4, 1] : tensor<4x4xf32>
      topos_kernel.yield %4 : tensor<4x4xf32>
    } : tensor<4x4xf32>
    topos_kernel.yield %2 : tensor<4x4xf32>
  } -> tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// CHECK-LABEL: @swap
// CHECK: %[[A:.+]] = memref.alloc
// CHECK: memref.copy %arg1, %[[A]]
// CHECK: %[[B:.+]] = memref.alloc
// CHECK: memref.copy %arg0, %[[B]]
// CHECK: memref.copy %[[A]], %arg0
// CHECK: memref.copy %[[B]], %arg1
func.func @swap(%arg0: tensor<8xf32>, %arg1: tensor<8xf32>) -> (tensor<8xf32> {topos.in_place = 0 : i64}, tensor<8xf32> {topos.in_place = 1 : i64}) {
  return %arg1, %arg0 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @checks_come_before_writes
// CHECK-COUNT-2: cf.assert
// CHECK: outs(%arg0, %arg1 :
func.func @checks_come_before_writes(%arg0: tensor<8xf32>, %arg1: tensor<8xf32>, %arg2: tensor<2xf32>, %arg3: tensor<i32>, %arg4: tensor<i32>) -> (tensor<8xf32> {topos.in_place = 0 : i64}, tensor<8xf32> {topos.in_place = 1 : i64}) {
  %c7 = arith.constant 7 : index
  %extracted = tensor.extract %arg3[] : tensor<i32>
  %0 = arith.index_cast %extracted : i32 to index
  %1 = arith.cmpi ult, %0, %c7 : index
  cf.assert %1, "<stdin>:4:8: 'update_at' op start {} is outside [0, 6]"
  %extracted_0 = tensor.extract %arg4[] : tensor<i32>
  %2 = arith.index_cast %extracted_0 : i32 to index
  %3 = arith.cmpi ult, %2, %c7 : index
  cf.assert %3, "<stdin>:5:8: 'update_at' op start {} is outside [0, 6]"
  %4:2 = topos_kernel.launch ins(%arg2, %0, %2 : tensor<2xf32>, index, index) outs(%arg0, %arg1 : tensor<8xf32>, tensor<8xf32>) {
  ^bb0(%arg5: index, %arg6: tensor<2xf32>, %arg7: index, %arg8: index, %arg9: tensor<8xf32>, %arg10: tensor<8xf32>):
    %5:2 = topos_kernel.nest [2] {
      %6 = topos_kernel.load %arg6[1] : tensor<2xf32>
      %7 = topos_kernel.store %6, %arg9[1] at %arg7 : tensor<8xf32>
      %8 = topos_kernel.store %6, %arg10[1] at %arg8 : tensor<8xf32>
      topos_kernel.yield %7, %8 : tensor<8xf32>, tensor<8xf32>
    } : tensor<8xf32>, tensor<8xf32>
    topos_kernel.yield %5#0, %5#1 : tensor<8xf32>, tensor<8xf32>
  } -> tensor<8xf32>, tensor<8xf32>
  return %4#0, %4#1 : tensor<8xf32>, tensor<8xf32>
}

// Both the state and the rows are computed where the caller wants them.
// CHECK-LABEL: @loop
// CHECK: scf.for
// CHECK-NOT: iter_args
// CHECK: outs(%arg0, %arg1 :
func.func @loop(%arg0: tensor<8xf32>) -> (tensor<8xf32> {topos.in_place = 0 : i64}, tensor<100x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %0 = tensor.empty() : tensor<100x8xf32>
  %1:2 = scf.for %arg1 = %c0 to %c100 step %c1 iter_args(%arg2 = %arg0, %arg3 = %0) -> (tensor<8xf32>, tensor<100x8xf32>) {
    %2 = tensor.empty() : tensor<8xf32>
    %3:2 = topos_kernel.launch ins(%arg2, %arg1 : tensor<8xf32>, index) outs(%2, %arg3 : tensor<8xf32>, tensor<100x8xf32>) {
    ^bb0(%arg4: index, %arg5: tensor<8xf32>, %arg6: index, %arg7: tensor<8xf32>, %arg8: tensor<100x8xf32>):
      %4:2 = topos_kernel.nest [8] {
        %5 = topos_kernel.load %arg5[1] : tensor<8xf32>
        %6 = math.tanh %5 : f32
        %7 = topos_kernel.store %6, %arg7[1] : tensor<8xf32>
        %c8 = arith.constant 8 : index
        %8 = arith.muli %arg6, %c8 : index
        %9 = topos_kernel.store %6, %arg8[1] at %8 : tensor<100x8xf32>
        topos_kernel.yield %7, %9 : tensor<8xf32>, tensor<100x8xf32>
      } : tensor<8xf32>, tensor<100x8xf32>
      topos_kernel.yield %4#0, %4#1 : tensor<8xf32>, tensor<100x8xf32>
    } -> tensor<8xf32>, tensor<100x8xf32>
    scf.yield %3#0, %3#1 : tensor<8xf32>, tensor<100x8xf32>
  }
  return %1#0, %1#1 : tensor<8xf32>, tensor<100x8xf32>
}
