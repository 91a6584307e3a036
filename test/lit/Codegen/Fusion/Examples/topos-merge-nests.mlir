// Both nests read `%x` in the same order, so one pass over it gives both results.

// RUN: topos-opt %s --topos-merge-nests | FileCheck %s

func.func @example(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %empty = tensor.empty() : tensor<8xf32>
  %first = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : tensor<8xf32>
    %b = math.sin %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  %second = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : tensor<8xf32>
    %b = math.cos %a : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  return %first, %second : tensor<8xf32>, tensor<8xf32>
}

// CHECK:      func.func @example(%arg0: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
// CHECK-NEXT:   %0 = tensor.empty() : tensor<8xf32>
// CHECK-NEXT:   %1 = tensor.empty() : tensor<8xf32>
// CHECK-NEXT:   %2:2 = topos_kernel.nest [8] {
// CHECK-NEXT:     %3 = topos_kernel.load %arg0[1] : tensor<8xf32>
// CHECK-NEXT:     %4 = math.sin %3 : f32
// CHECK-NEXT:     %5 = topos_kernel.store %4, %0[1] : tensor<8xf32>
// CHECK-NEXT:     %6 = math.cos %3 : f32
// CHECK-NEXT:     %7 = topos_kernel.store %6, %1[1] : tensor<8xf32>
// CHECK-NEXT:     topos_kernel.yield %5, %7 : tensor<8xf32>, tensor<8xf32>
// CHECK-NEXT:   } : tensor<8xf32>, tensor<8xf32>
// CHECK-NEXT:   return %2#0, %2#1 : tensor<8xf32>, tensor<8xf32>
// CHECK-NEXT: }
