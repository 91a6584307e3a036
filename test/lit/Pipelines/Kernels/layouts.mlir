// Tensors that lie in another order cost about as much as those that do not.

// RUN: topos-opt %s --topos-to-schedule='target=x86_64 cpu=haswell cores=2' -o %t
// RUN: FileCheck %s < %t
// RUN: topos-opt %t --topos-explain 2>&1 | not grep 'lane by lane'

// One pass gives both results.
// CHECK-LABEL: @two_orders
// CHECK: topos_kernel.nest [1024, 1024] tile<loop = 1, width = 8, vectors = {{.*}}, row_loop = 0
// CHECK:   topos_kernel.store {{.*}}[1024, 1] :
// CHECK:   topos_kernel.store {{.*}}[1, 1024] transposed
// CHECK-NOT: topos_kernel.nest
func.func @two_orders(%x: tensor<1024x1024xf32>)
    -> (tensor<1024x1024xf32>, tensor<1024x1024xf32>) {
  %y = topos.map exp %x : tensor<1024x1024xf32>
  %t = topos.permute %y order [1, 0] : tensor<1024x1024xf32> -> tensor<1024x1024xf32>
  return %y, %t : tensor<1024x1024xf32>, tensor<1024x1024xf32>
}

// Vectors lie along the long axis, and three of them are shuffled into three.
// CHECK-LABEL: @channels_last
// CHECK: topos_kernel.nest [4096, 3] tile<loop = 0, width = 8, {{.*}}row_loop = 1
// CHECK:   topos_kernel.store {{.*}}[3, 1] transposed
func.func @channels_last(%x: tensor<3x4096xf32>) -> tensor<4096x3xf32> {
  %t = topos.permute %x order [1, 0] : tensor<3x4096xf32> -> tensor<4096x3xf32>
  return %t : tensor<4096x3xf32>
}

// CHECK-LABEL: @batch_last
// CHECK: topos_kernel.nest [8, 64, 64, 64] ordered 1 tile<loop = 2
// CHECK:   topos_kernel.load {{.*}}[4096, 64, 0, 1]
// CHECK:   topos_kernel.load {{.*}}[4096, 0, 1, 64]
// CHECK:   topos_kernel.store {{.*}}[4096, 64, 1, 0]
// CHECK: topos_kernel.nest [4096, 8]
func.func @batch_last(%a: tensor<64x64x8xf32>, %b: tensor<64x64x8xf32>) -> tensor<64x64x8xf32> {
  %0 = topos.permute %a order [2, 0, 1] : tensor<64x64x8xf32> -> tensor<8x64x64xf32>
  %1 = topos.permute %b order [2, 0, 1] : tensor<64x64x8xf32> -> tensor<8x64x64xf32>
  %2 = topos.matmul %0, %1 : tensor<8x64x64xf32>, tensor<8x64x64xf32> -> tensor<8x64x64xf32>
  %3 = topos.permute %2 order [1, 2, 0] : tensor<8x64x64xf32> -> tensor<64x64x8xf32>
  return %3 : tensor<64x64x8xf32>
}

// The next offset in a window would load across the vectors that this one has just stored.
// CHECK-LABEL: @overlapping_windows
// CHECK: topos_kernel.nest [64, 3, 30] ordered 2 tile<loop = 2, {{.*}}row_loop = 0, rows = 16>
func.func @overlapping_windows(%x: tensor<64x30x3xf32>) -> tensor<64x32xf32> {
  %y = topos.fold %x axis 1 size 3 step 1 dilation 1 extent 32
      : tensor<64x30x3xf32> -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}
