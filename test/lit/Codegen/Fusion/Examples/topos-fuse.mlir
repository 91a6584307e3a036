// The exponential has one reader, so it is computed there and never stored.

// RUN: topos-opt %s --topos-fuse | FileCheck %s

func.func @example(%x: tensor<8xf32>) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %first = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : tensor<8xf32>
    %b = math.exp %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  %second = topos_kernel.nest [8] {
    %a = topos_kernel.load %first[1] : tensor<8xf32>
    %b = arith.negf %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  return %second : tensor<8xf32>
}

// CHECK:      func.func @example(%arg0: tensor<8xf32>) -> tensor<8xf32> {
// CHECK-NEXT:   %0 = tensor.empty() : tensor<8xf32>
// CHECK-NEXT:   %1 = topos_kernel.nest [8] {
// CHECK-NEXT:     %2 = topos_kernel.load %arg0[1] : tensor<8xf32>
// CHECK-NEXT:     %3 = math.exp %2 : f32
// CHECK-NEXT:     %4 = arith.negf %3 : f32
// CHECK-NEXT:     %5 = topos_kernel.store %4, %0[1] : tensor<8xf32>
// CHECK-NEXT:     topos_kernel.yield %5 : tensor<8xf32>
// CHECK-NEXT:   } : tensor<8xf32>
// CHECK-NEXT:   return %1 : tensor<8xf32>
// CHECK-NEXT: }
