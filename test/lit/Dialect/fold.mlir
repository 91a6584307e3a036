// RUN: topos-opt %s --canonicalize | FileCheck %s

!v = tensor<3xf32>

// CHECK-LABEL: @neutral
// CHECK-NEXT: return %arg0, %arg1 :
func.func @neutral(%x: !v, %n: tensor<i32>) -> (!v, tensor<i32>) {
  %minus_zero = topos.leaf dense<-0.0> : !v
  %plus_zero = topos.leaf dense<0.0> : !v
  %one = topos.leaf dense<1.0> : !v
  %0 = topos.add %x, %minus_zero : !v
  %1 = topos.add %minus_zero, %0 : !v
  %2 = topos.sub %1, %plus_zero : !v
  %3 = topos.mul %2, %one : !v
  %4 = topos.mul %one, %3 : !v
  %5 = topos.div %4, %one : !v
  %6 = topos.neg %5 : !v
  %7 = topos.neg %6 : !v
  %8 = topos.convert %7 : !v -> !v
  %zero = topos.leaf dense<0> : tensor<i32>
  %9 = topos.add %n, %zero : tensor<i32>
  %10 = topos.sum %9 : tensor<i32> -> tensor<i32>
  return %8, %10 : !v, tensor<i32>
}

// Each of these would change a signed zero, a NaN or a rounding.
// CHECK-LABEL: @bits_matter
// CHECK: topos.add %arg0
// CHECK: topos.sub %arg0
// CHECK: topos.mul
// CHECK: topos.sub %arg0, %arg0
// CHECK-COUNT-2: topos.convert
func.func @bits_matter(%x: !v) -> (!v, !v, !v, !v, !v) {
  %minus_zero = topos.leaf dense<-0.0> : !v
  %plus_zero = topos.leaf dense<0.0> : !v
  %0 = topos.add %x, %plus_zero : !v
  %1 = topos.sub %x, %minus_zero : !v
  %2 = topos.mul %x, %plus_zero : !v
  %3 = topos.sub %x, %x : !v
  %half = topos.convert %x : !v -> tensor<3xbf16>
  %4 = topos.convert %half : tensor<3xbf16> -> !v
  return %0, %1, %2, %3, %4 : !v, !v, !v, !v, !v
}

// CHECK-LABEL: @where
// CHECK-NEXT: return %arg2, %arg1, %arg1 :
func.func @where(%mask: !v, %a: !v, %b: !v) -> (!v, !v, !v) {
  %minus_zero = topos.leaf dense<-0.0> : !v
  %nan = topos.leaf dense<0x7FC00000> : !v
  %0 = topos.where %minus_zero, %a, %b : !v
  %1 = topos.where %nan, %a, %b : !v
  %2 = topos.where %mask, %a, %a : !v
  return %0, %1, %2 : !v, !v, !v
}

// CHECK-LABEL: @one_detach_stays
// CHECK-NEXT: %[[Y:.*]] = topos.detach %arg0
// CHECK-NEXT: return %[[Y]]
func.func @one_detach_stays(%x: !v) -> !v {
  %0 = topos.detach %x : !v
  %1 = topos.detach %0 : !v
  return %1 : !v
}

// CHECK-LABEL: @views_that_change_nothing
// CHECK-NEXT: return %arg0 :
func.func @views_that_change_nothing(%x: !v) -> !v {
  %0 = topos.reshape %x shape [1, 3] : !v -> tensor<1x3xf32>
  %1 = topos.reshape %0 shape [3] : tensor<1x3xf32> -> !v
  %2 = topos.permute %1 order [0] : !v -> !v
  %3 = topos.concat %2 axis 0 : !v -> !v
  %4 = topos.narrow %3 axis 0 start 0 len 3 : !v -> !v
  %5 = topos.pad %4 axis 0 start 0 full_extent 3 : !v -> !v
  %6 = topos.pad %5 axis 0 start 2 full_extent 6 : !v -> tensor<6xf32>
  %7 = topos.narrow %6 axis 0 start 2 len 3 : tensor<6xf32> -> !v
  return %7 : !v
}

// CHECK-LABEL: @views_compose
// CHECK-NEXT: %[[P:.*]] = topos.permute %arg0 order [1, 0, 2]
// CHECK-NEXT: %[[N:.*]] = topos.narrow %[[P]] axis 2 start 3 len 2
// CHECK-NEXT: return %[[N]]
func.func @views_compose(%x: tensor<2x3x7xf32>) -> tensor<3x2x2xf32> {
  %0 = topos.permute %x order [1, 2, 0] : tensor<2x3x7xf32> -> tensor<3x7x2xf32>
  %1 = topos.permute %0 order [0, 2, 1] : tensor<3x7x2xf32> -> tensor<3x2x7xf32>
  %2 = topos.narrow %1 axis 2 start 1 len 5 : tensor<3x2x7xf32> -> tensor<3x2x5xf32>
  %3 = topos.narrow %2 axis 2 start 2 len 2 : tensor<3x2x5xf32> -> tensor<3x2x2xf32>
  return %3 : tensor<3x2x2xf32>
}

// CHECK-LABEL: @views_of_a_splat
// CHECK-NEXT: %[[Y:.*]] = topos.leaf dense<2.000000e+00> : tensor<3xf32>
// CHECK-NEXT: return %[[Y]]
func.func @views_of_a_splat() -> !v {
  %0 = topos.leaf dense<2.0> : tensor<f32>
  %1 = topos.broadcast %0 shape [3] : tensor<f32> -> !v
  %2 = topos.broadcast_along %1 axis 0 extent 2 : !v -> tensor<2x3xf32>
  %3 = topos.permute %2 order [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %4 = topos.reshape %3 shape [6] : tensor<3x2xf32> -> tensor<6xf32>
  %5 = topos.narrow %4 axis 0 start 1 len 3 : tensor<6xf32> -> !v
  return %5 : !v
}

// Equal dynamic types do not prove equal shapes.
// CHECK-LABEL: @dynamic
// CHECK-NEXT: topos.narrow
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = topos.narrow %x axis 0 start 1 len 2 : tensor<?xf32> -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @unused_checks_stay
// CHECK-NEXT: topos.selection
// CHECK-NEXT: topos.narrow_at
// CHECK-NEXT: topos.update_at
// CHECK-NEXT: return
func.func @unused_checks_stay(%x: !v, %indices: tensor<3xi32>, %start: index) {
  %0 = topos.selection %indices vocab 3 : tensor<3xi32> -> !topos.selection<3x3>
  %1 = topos.narrow_at %x, %start axis 0 len 3 : !v, index -> !v
  %2 = topos.update_at %x, %x, %start axis 0 : !v, !v, index -> !v
  %3 = topos.gather %x, %0 : !v, !topos.selection<3x3> -> !v
  return
}
