// With 16 registers of 8 lanes, a tile has 6 rows of 2 vectors. Each task packs its own 16 columns
// of `%b`.

// RUN: topos-opt %s --topos-schedule='target=x86_64 cpu=x86-64-v3 cores=4' | FileCheck %s

func.func @example(%a: tensor<24576xf32>, %b: tensor<32768xf32>, %c: tensor<12288xf32>)
    -> tensor<12288xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [96, 128, 256] ordered 1 {
    %x = topos_kernel.load %a[256, 0, 1] : tensor<24576xf32>
    %y = topos_kernel.load %b[0, 1, 128] : tensor<32768xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[128, 1, 0] : tensor<12288xf32>
    topos_kernel.yield %stored : tensor<12288xf32>
  } : tensor<12288xf32>
  return %0 : tensor<12288xf32>
}

// CHECK:      topos_kernel.nest [96, 128, 256] ordered 1
// CHECK-SAME:   tile<loop = 1, width = 8, vectors = 2, row_loop = 0, rows = 6>
// CHECK-SAME:   tasks<loops = [1], sizes = [16]>
// CHECK-SAME:   products<depth_loops = [2], fma = true, packs_b = true, band = 6>
