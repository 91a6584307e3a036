// RUN: topos-opt %s --convert-topos-to-linalg \
// RUN:   | FileCheck %s --implicit-check-not=topos. --implicit-check-not=unrealized

!s = !topos.selection<4x5>

// The check comes before the indices are narrowed.
// CHECK-LABEL: @selection(%arg0: tensor<4xi64>) -> tensor<4xi32>
// CHECK: scf.for
// CHECK: %[[INDEX:.*]] = arith.index_cast {{.*}} : i64 to index
// CHECK: %[[FITS:.*]] = arith.cmpi ult, %[[INDEX]], %c5
// CHECK-NEXT: cf.assert %[[FITS]], "{{.*}}rows.mlir:[[#@LINE+3]]:8: 'selection' op index {} is outside [0, 5)"
// CHECK: arith.trunci
func.func @selection(%indices: tensor<4xi64>) -> !s {
  %0 = topos.selection %indices vocab 5 : tensor<4xi64> -> !s
  return %0 : !s
}

// CHECK-LABEL: @huge_vocab(tensor<4xi64>)
func.func private @huge_vocab(!topos.selection<4x3000000000>)

// CHECK-LABEL: @carried
// CHECK: call @selection({{.*}}) : (tensor<4xi64>) -> tensor<4xi32>
// CHECK: scf.for {{.*}} -> (tensor<4xi32>)
// CHECK: linalg.index 1
// CHECK: arith.cmpi eq
func.func @carried(%indices: tensor<4xi64>, %n: index) -> tensor<4x5xf32> {
  %0 = call @selection(%indices) : (tensor<4xi64>) -> !s
  %1 = scf.for %i = %n to %n step %n iter_args(%held = %0) -> !s {
    scf.yield %held : !s
  }
  %2 = topos.one_hot %1 : !s -> tensor<4x5xf32>
  return %2 : tensor<4x5xf32>
}

// Neither builds the 4x5 matrix.
// CHECK-LABEL: @gather_and_scatter
// CHECK-NOT: 4x5
// CHECK: tensor.extract %arg0[
// CHECK-NOT: 4x5
// CHECK: %[[ZEROS:.*]] = linalg.fill {{.*}} -> tensor<5x3xf32>
// CHECK: scf.for {{.*}} iter_args(%[[TABLE:.*]] = %[[ZEROS]])
// CHECK: tensor.extract_slice %[[TABLE]]
// CHECK: arith.addf {{.*}} : f32
// CHECK: tensor.insert_slice {{.*}} into %[[TABLE]]
// CHECK: arith.truncf
func.func @gather_and_scatter(%table: tensor<5x3xbf16>, %s: !s) -> tensor<5x3xbf16> {
  %0 = topos.gather %table, %s : tensor<5x3xbf16>, !s -> tensor<4x3xbf16>
  %1 = topos.scatter %0, %s : tensor<4x3xbf16>, !s -> tensor<5x3xbf16>
  return %1 : tensor<5x3xbf16>
}
