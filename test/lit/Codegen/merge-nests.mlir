// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize --topos-fuse \
// RUN:   --topos-merge-nests | FileCheck %s

// CHECK-LABEL: @epilogue
// CHECK: kernel.nest [8, 16, 4] ordered 1 {
// CHECK: %[[SUM:.+]] = kernel.reduce
// CHECK: math.tanh %[[SUM]]
// CHECK-NOT: kernel.nest
func.func @epilogue(%x: tensor<8x4xf32>, %w: tensor<4x16xf32>) -> tensor<8x16xf32> {
  %0 = topos.matmul %x, %w : tensor<8x4xf32>, tensor<4x16xf32> -> tensor<8x16xf32>
  %1 = topos.map tanh %0 : tensor<8x16xf32>
  return %1 : tensor<8x16xf32>
}

// CHECK-LABEL: @optimizer_is_one_pass
// CHECK: %{{.+}}:3 = kernel.nest [32] {
// CHECK-NOT: kernel.nest
func.func @optimizer_is_one_pass(%w: tensor<32xf32>, %m: tensor<32xf32>, %v: tensor<32xf32>,
                                 %g: tensor<32xf32>)
    -> (tensor<32xf32>, tensor<32xf32>, tensor<32xf32>) {
  %m2 = topos.add %m, %g : tensor<32xf32>
  %square = topos.mul %g, %g : tensor<32xf32>
  %v2 = topos.add %v, %square : tensor<32xf32>
  %step = topos.div %m2, %v2 : tensor<32xf32>
  %w2 = topos.sub %w, %step : tensor<32xf32>
  return %w2, %m2, %v2 : tensor<32xf32>, tensor<32xf32>, tensor<32xf32>
}

// CHECK-LABEL: @sibling_reductions
// CHECK: %{{.+}}:2 = kernel.nest [8, 16] ordered 1 {
// CHECK-NOT: kernel.nest
func.func @sibling_reductions(%x: tensor<8x16xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = topos.sum_along %x axis 1 : tensor<8x16xf32> -> tensor<8xf32>
  %1 = topos.max_along %x axis 1 : tensor<8x16xf32> -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// The subtraction needs the finished maximum.
// CHECK-LABEL: @second_pass
// CHECK-COUNT-2: kernel.nest
func.func @second_pass(%x: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %0 = topos.max_along %x axis 1 : tensor<8x16xf32> -> tensor<8xf32>
  %1 = topos.broadcast_along %0 axis 1 extent 16 : tensor<8xf32> -> tensor<8x16xf32>
  %2 = topos.sub %x, %1 : tensor<8x16xf32>
  return %2 : tensor<8x16xf32>
}

// The epilogue is contiguous only along an axis of 3, so it would be all gathers and scatters.
// CHECK-LABEL: @scattered_epilogue
// CHECK: kernel.nest {{.*}} ordered 1
// CHECK-NOT: kernel.load %arg2
// CHECK: kernel.nest
// CHECK: kernel.load %arg2
func.func @scattered_epilogue(%a: tensor<3x16xf32>, %b: tensor<16x32xf32>, %c: tensor<32x3xf32>)
    -> tensor<32x3xf32> {
  %0 = topos.matmul %a, %b : tensor<3x16xf32>, tensor<16x32xf32> -> tensor<3x32xf32>
  %1 = topos.permute %0 order [1, 0] : tensor<3x32xf32> -> tensor<32x3xf32>
  %2 = topos.add %1, %c : tensor<32x3xf32>
  return %2 : tensor<32x3xf32>
}
