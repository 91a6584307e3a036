// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize --topos-fuse -o %t
// RUN: topos-opt %t --topos-join-sums | FileCheck %s
// RUN: topos-opt %t --topos-join-sums=numerics=exact | FileCheck %s --check-prefix=EXACT

// EXACT-NOT: ordered {{[3-5]}}

!seed = tensor<6x4xf32>
!weights = tensor<4x48xf32>

// The 16 channels never meet, so they stay parallel.
// CHECK-LABEL: @channels_stay_parallel
// CHECK-NOT: tensor<6x48xf32>
// CHECK: topos_kernel.nest [16, 6, 3, 4] ordered 3
// CHECK: topos_kernel.store {{.*}}[1, 16, 16, 0] :
func.func @channels_stay_parallel(%dy: !seed, %w: !weights) -> tensor<8x16xf32> {
  %0 = topos.matmul %dy, %w : !seed, !weights -> tensor<6x48xf32>
  %1 = topos.reshape %0 shape [6, 3, 16] : tensor<6x48xf32> -> tensor<6x3x16xf32>
  %2 = topos.fold %1 axis 0 size 3 step 1 dilation 1 extent 8 : tensor<6x3x16xf32> -> tensor<8x16xf32>
  return %2 : tensor<8x16xf32>
}

// CHECK-LABEL: @two_folds
// CHECK: topos_kernel.nest [40] {
// CHECK-NOT: ordered
// CHECK: topos_kernel.nest [{{.*}}] ordered 5
// CHECK-NOT: topos_kernel.nest
// CHECK: return
func.func @two_folds(%dy: tensor<18x4xf32>, %w: tensor<4x9xf32>) -> tensor<8x5xf32> {
  %0 = topos.matmul %dy, %w : tensor<18x4xf32>, tensor<4x9xf32> -> tensor<18x9xf32>
  %1 = topos.reshape %0 shape [6, 3, 3, 3] : tensor<18x9xf32> -> tensor<6x3x3x3xf32>
  %2 = topos.permute %1 order [0, 2, 1, 3] : tensor<6x3x3x3xf32> -> tensor<6x3x3x3xf32>
  %3 = topos.fold %2 axis 0 size 3 step 1 dilation 1 extent 8 : tensor<6x3x3x3xf32> -> tensor<8x3x3xf32>
  %4 = topos.fold %3 axis 1 size 3 step 1 dilation 1 extent 5 : tensor<8x3x3xf32> -> tensor<8x5xf32>
  return %4 : tensor<8x5xf32>
}

// The product would be computed twice.
// CHECK-LABEL: @windows_are_returned
// CHECK: topos_kernel.nest [6, 48, 4] ordered 1
// CHECK: topos_kernel.nest [{{.*}}] ordered 2
func.func @windows_are_returned(%dy: !seed, %w: !weights) -> (tensor<6x48xf32>, tensor<53xf32>) {
  %0 = topos.matmul %dy, %w : !seed, !weights -> tensor<6x48xf32>
  %1 = topos.fold %0 axis 0 size 48 step 1 dilation 1 extent 53 : tensor<6x48xf32> -> tensor<53xf32>
  return %0, %1 : tensor<6x48xf32>, tensor<53xf32>
}

// CHECK-LABEL: @not_linear
// CHECK: topos_kernel.nest [6, 48, 4] ordered 1
// CHECK: topos_kernel.nest [{{.*}}] ordered 2
// CHECK: math.tanh
func.func @not_linear(%dy: !seed, %w: !weights) -> tensor<53xf32> {
  %0 = topos.matmul %dy, %w : !seed, !weights -> tensor<6x48xf32>
  %1 = topos.map tanh %0 : tensor<6x48xf32>
  %2 = topos.fold %1 axis 0 size 48 step 1 dilation 1 extent 53 : tensor<6x48xf32> -> tensor<53xf32>
  return %2 : tensor<53xf32>
}

// The fold reads only some of the products.
// CHECK-LABEL: @a_part
// CHECK: topos_kernel.nest [6, 48, 4] ordered 1
// CHECK: topos_kernel.nest [{{.*}}] ordered 2
func.func @a_part(%dy: !seed, %w: !weights) -> tensor<8xf32> {
  %0 = topos.matmul %dy, %w : !seed, !weights -> tensor<6x48xf32>
  %1 = topos.narrow %0 axis 1 start 0 len 3 : tensor<6x48xf32> -> tensor<6x3xf32>
  %2 = topos.fold %1 axis 0 size 3 step 1 dilation 1 extent 8 : tensor<6x3xf32> -> tensor<8xf32>
  return %2 : tensor<8xf32>
}
