// RUN: topos-opt %s --convert-topos-to-linalg --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=topos.

// CHECK-LABEL: @views_are_indexing_maps
// CHECK: tensor.collapse_shape %arg0 [] : tensor<1x1xf32> into tensor<f32>
// CHECK: [affine_map<(d0, d1) -> ()>,
// CHECK: [affine_map<(d0, d1, d2) -> (d0, d2)>,
// CHECK: [affine_map<(d0, d1, d2) -> (d2, d0, d1)>,
// CHECK-NEXT: ^bb0(%[[IN:.*]]: f32, %{{.*}}: f32):
// CHECK-NEXT: linalg.yield %[[IN]]
func.func @views_are_indexing_maps(%x: tensor<1x1xf32>) -> tensor<4x3x2xf32> {
  %0 = topos.broadcast %x shape [2, 3] : tensor<1x1xf32> -> tensor<2x3xf32>
  %1 = topos.broadcast_along %0 axis 1 extent 4 : tensor<2x3xf32> -> tensor<2x4x3xf32>
  %2 = topos.permute %1 order [1, 2, 0] : tensor<2x4x3xf32> -> tensor<4x3x2xf32>
  return %2 : tensor<4x3x2xf32>
}

// CHECK-LABEL: @reverse_is_an_indexing_map
// CHECK: [affine_map<(d0, d1) -> (d0, -d1 + 2)>,
// CHECK-NEXT: ^bb0(%[[IN:.*]]: f32, %{{.*}}: f32):
// CHECK-NEXT: linalg.yield %[[IN]]
func.func @reverse_is_an_indexing_map(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = topos.reverse %x axis 1 : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @reshape_leaves_other_axes_alone
// CHECK-NEXT: tensor.collapse_shape {{.*}} into tensor<5x6x7xf32>
// CHECK-NEXT: tensor.expand_shape {{.*}} into tensor<5x3x2x7x1xf32>
func.func @reshape_leaves_other_axes_alone(%x: tensor<5x2x3x7xf32>) -> tensor<5x3x2x7x1xf32> {
  %0 = topos.reshape %x shape [5, 3, 2, 7, 1] : tensor<5x2x3x7xf32> -> tensor<5x3x2x7x1xf32>
  return %0 : tensor<5x3x2x7x1xf32>
}

// CHECK-LABEL: @slices
// CHECK-NEXT: %[[PART:.*]] = tensor.extract_slice %arg0[1] [2] [1]
// CHECK: %[[ZEROS:.*]] = linalg.fill
// CHECK-NEXT: %[[PADDED:.*]] = tensor.insert_slice %[[PART]] into %[[ZEROS]][3] [2] [1]
// CHECK-NEXT: tensor.concat dim(0) %[[PADDED]], %arg0
func.func @slices(%x: tensor<4xi8>) -> tensor<9xi8> {
  %0 = topos.narrow %x axis 0 start 1 len 2 : tensor<4xi8> -> tensor<2xi8>
  %1 = topos.pad %0 axis 0 start 3 full_extent 5 : tensor<2xi8> -> tensor<5xi8>
  %2 = topos.concat %1, %x axis 0 : tensor<5xi8>, tensor<4xi8> -> tensor<9xi8>
  return %2 : tensor<9xi8>
}

// CHECK-LABEL: @windows
// CHECK: [affine_map<(d0, d1) -> (d0 * 3 + d1 * 2)>,
// CHECK: arith.constant 0.000000e+00
// CHECK: [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d1 * 3 + d0 * 2)>]
// CHECK-SAME: ["reduction", "reduction"]
// CHECK: arith.addf
func.func @windows(%x: tensor<9xf32>) -> tensor<9xf32> {
  %0 = topos.unfold %x axis 0 size 3 step 3 dilation 2 : tensor<9xf32> -> tensor<2x3xf32>
  %1 = topos.fold %0 axis 0 size 3 step 3 dilation 2 extent 9 : tensor<2x3xf32> -> tensor<9xf32>
  return %1 : tensor<9xf32>
}

// CHECK-LABEL: @run_time_starts
// CHECK: %[[START:.*]] = arith.index_cast
// CHECK: %[[FITS:.*]] = arith.cmpi ult, %[[START]], %c4
// CHECK-NEXT: cf.assert %[[FITS]], "{{.*}}views.mlir:{{.*}}' op start {} is outside [0, 3]"
// CHECK-NEXT: tensor.extract_slice %arg0[%[[START]]] [2] [1]
// CHECK: arith.cmpi ult, %arg2, %c4
// CHECK-NEXT: cf.assert
// CHECK-NEXT: tensor.insert_slice {{.*}} into %arg0[%arg2] [2] [1]
func.func @run_time_starts(%x: tensor<5xf32>, %from: tensor<i32>, %to: index) -> tensor<5xf32> {
  %0 = topos.narrow_at %x, %from axis 0 len 2 : tensor<5xf32>, tensor<i32> -> tensor<2xf32>
  %1 = topos.update_at %x, %0, %to axis 0 : tensor<5xf32>, tensor<2xf32>, index -> tensor<5xf32>
  return %1 : tensor<5xf32>
}
