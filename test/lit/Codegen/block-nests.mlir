// DEFINE: %{nests} = topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize \
// DEFINE:   --topos-fuse --topos-merge-nests
// RUN: %{nests} --topos-block-nests='target=x86_64 cpu=x86-64-v4' | topos-opt \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST
// RUN: %{nests} --topos-block-nests='target=x86_64 cpu=x86-64-v4 numerics=exact' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT

// The scores never leave the launch, and shrink to those of one head.
// CHECK-LABEL: @attention
// CHECK: kernel.launch blocks 16 {{.*}} outs(%{{[0-9]+}} : tensor<16x128x32xf32>)
// CHECK: tensor.empty() : tensor<16384xf32>
// CHECK: kernel.nest [128, 128, 32] ordered 1
// CHECK: kernel.nest [128, 32, 128] ordered 1
// CHECK-NOT: kernel.launch
func.func @attention(%q: tensor<16x128x32xf32>, %k: tensor<16x32x128xf32>) -> tensor<16x128x32xf32> {
  %0 = topos.matmul %q, %k : tensor<16x128x32xf32>, tensor<16x32x128xf32> -> tensor<16x128x128xf32>
  %1 = topos.log_softmax %0 axis 2 : tensor<16x128x128xf32>
  %2 = topos.matmul %1, %q : tensor<16x128x128xf32>, tensor<16x128x32xf32> -> tensor<16x128x32xf32>
  return %2 : tensor<16x128x32xf32>
}

// A sum over the blocks' axis joins only if it may be reordered.
// CHECK-LABEL: @column_sums
// FAST: %[[PARTS:.+]] = kernel.launch blocks 16 {{.*}} outs(%{{[0-9]+}} : tensor<16x128xf32>)
// FAST: kernel.nest [128, 16] ordered 1
// FAST: kernel.load %[[PARTS]][1, 128]
// EXACT: kernel.nest [128, 4096] ordered 1
func.func @column_sums(%x: tensor<4096x64xf32>, %w: tensor<64x128xf32>) -> tensor<128xf32> {
  %0 = topos.matmul %x, %w : tensor<4096x64xf32>, tensor<64x128xf32> -> tensor<4096x128xf32>
  %1 = topos.sum_along %0 axis 0 : tensor<4096x128xf32> -> tensor<128xf32>
  return %1 : tensor<128xf32>
}

// CHECK-LABEL: @fits_the_cache
// CHECK-NOT: kernel.launch
func.func @fits_the_cache(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = topos.matmul %x, %x : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %1 = topos.log_softmax %0 axis 1 : tensor<64x64xf32>
  return %1 : tensor<64x64xf32>
}

// Every row of the second product needs all of the first.
// CHECK-LABEL: @no_common_axis
// CHECK-NOT: kernel.launch
func.func @no_common_axis(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %0 = topos.matmul %x, %x : tensor<1024x1024xf32>, tensor<1024x1024xf32> -> tensor<1024x1024xf32>
  %1 = topos.matmul %x, %0 : tensor<1024x1024xf32>, tensor<1024x1024xf32> -> tensor<1024x1024xf32>
  return %1 : tensor<1024x1024xf32>
}
