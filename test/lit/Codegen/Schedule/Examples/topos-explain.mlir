// This kernel reads every eighth element, which no plain load of a vector can do.

// RUN: topos-opt %s --topos-explain -o %t 2>&1 | FileCheck %s

func.func @example(%in: memref<4096xf32>, %out: memref<512xf32>) {
  topos_kernel.launch ins(%in : memref<4096xf32>) outs(%out : memref<512xf32>) {
  ^bb0(%block: index, %x: tensor<4096xf32>, %y: tensor<512xf32>):
    %0 = topos_kernel.nest [512] tile<loop = 0, width = 8> tasks<loops = [0], sizes = [128]> {
      %a = topos_kernel.load %x[8] : tensor<4096xf32>
      %b = math.exp %a : f32
      %stored = topos_kernel.store %b, %y[1] : tensor<512xf32>
      topos_kernel.yield %stored : tensor<512xf32>
    } : tensor<512xf32>
    topos_kernel.yield %0 : tensor<512xf32>
  }
  return
}

// CHECK:      {{.*}}: map 512
// CHECK-NEXT:   tile: 1 x 8 lanes along loop 0
// CHECK-NEXT:   tasks: 4, loop 0 by 128
// CHECK-NEXT:   layout: reads [8], writes [1]
// CHECK-NEXT:   slow: an operand is gathered lane by lane
