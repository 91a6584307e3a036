// RUN: topos-opt %s --topos-to-affine='target=x86_64 cpu=x86-64-v4 cores=2' | FileCheck %s

// CHECK-LABEL: func.func @short_kernel
// CHECK: topos_kernel.call @{{.+}} tasks 1({{.*}} "map 8192"
func.func @short_kernel(%x: tensor<8192xf32>) -> tensor<8192xf32> {
  %0 = topos.mul %x, %x : tensor<8192xf32>
  %1 = topos.add %0, %x : tensor<8192xf32>
  return %1 : tensor<8192xf32>
}

// The same kernel is shared where the threads are at work anyway.
// CHECK-LABEL: func.func @among_forks
// CHECK: topos_kernel.call @{{.+}} tasks 2({{.*}} "map 8192"
func.func @among_forks(%x: tensor<8192xf32>, %a: tensor<128x128xf32>)
    -> (tensor<8192xf32>, tensor<128x128xf32>) {
  %0 = topos.mul %x, %x : tensor<8192xf32>
  %1 = topos.add %0, %x : tensor<8192xf32>
  %2 = topos.matmul %a, %a : tensor<128x128xf32>, tensor<128x128xf32> -> tensor<128x128xf32>
  return %1, %2 : tensor<8192xf32>, tensor<128x128xf32>
}
