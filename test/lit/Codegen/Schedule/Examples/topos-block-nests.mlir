// The 4 MiB between the nests would not stay in cache. Each of 64 blocks passes on only 64 KiB.

// RUN: topos-opt %s --topos-block-nests='target=x86_64 cpu=x86-64-v3' | FileCheck %s

func.func @example(%x: tensor<1048576xf32>) -> tensor<1048576xf32> {
  %empty = tensor.empty() : tensor<1048576xf32>
  %first = topos_kernel.nest [1048576] {
    %a = topos_kernel.load %x[1] : tensor<1048576xf32>
    %b = math.exp %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<1048576xf32>
    topos_kernel.yield %stored : tensor<1048576xf32>
  } : tensor<1048576xf32>
  %second = topos_kernel.nest [1048576] {
    %a = topos_kernel.load %first[1] : tensor<1048576xf32>
    %b = math.sin %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<1048576xf32>
    topos_kernel.yield %stored : tensor<1048576xf32>
  } : tensor<1048576xf32>
  return %second : tensor<1048576xf32>
}

// CHECK: topos_kernel.launch blocks 64
// CHECK:   tensor.empty() : tensor<16384xf32>
// CHECK:   topos_kernel.nest [16384]
// CHECK:   topos_kernel.nest [16384]
