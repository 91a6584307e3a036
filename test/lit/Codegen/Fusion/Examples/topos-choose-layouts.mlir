// The first nest would transpose, and the second transpose back. With the temporary in the order of
// `%x`, neither does.

// RUN: topos-opt %s --topos-choose-layouts | FileCheck %s

func.func @example(%x: tensor<128xf32>) -> tensor<128xf32> {
  %empty = tensor.empty() : tensor<128xf32>
  %first = topos_kernel.nest [8, 16] {
    %a = topos_kernel.load %x[1, 8] : tensor<128xf32>
    %b = math.exp %a : f32
    %stored = topos_kernel.store %b, %empty[16, 1] : tensor<128xf32>
    topos_kernel.yield %stored : tensor<128xf32>
  } : tensor<128xf32>
  %second = topos_kernel.nest [16, 8] {
    %a = topos_kernel.load %first[1, 16] : tensor<128xf32>
    %b = math.sin %a : f32
    %stored = topos_kernel.store %b, %empty[8, 1] : tensor<128xf32>
    topos_kernel.yield %stored : tensor<128xf32>
  } : tensor<128xf32>
  return %second : tensor<128xf32>
}

// CHECK:      func.func @example(%arg0: tensor<128xf32>) -> tensor<128xf32> {
// CHECK-NEXT:   %0 = tensor.empty() : tensor<128xf32>
// CHECK-NEXT:   %1 = topos_kernel.nest [128] {
// CHECK-NEXT:     %3 = topos_kernel.load %arg0[1] : tensor<128xf32>
// CHECK-NEXT:     %4 = math.exp %3 : f32
// CHECK-NEXT:     %5 = topos_kernel.store %4, %0[1] : tensor<128xf32>
// CHECK-NEXT:     topos_kernel.yield %5 : tensor<128xf32>
// CHECK-NEXT:   } : tensor<128xf32>
// CHECK-NEXT:   %2 = topos_kernel.nest [128] {
// CHECK-NEXT:     %3 = topos_kernel.load %1[1] : tensor<128xf32>
// CHECK-NEXT:     %4 = math.sin %3 : f32
// CHECK-NEXT:     %5 = topos_kernel.store %4, %0[1] : tensor<128xf32>
// CHECK-NEXT:     topos_kernel.yield %5 : tensor<128xf32>
// CHECK-NEXT:   } : tensor<128xf32>
// CHECK-NEXT:   return %2 : tensor<128xf32>
// CHECK-NEXT: }
