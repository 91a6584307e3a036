// RUN: topos-opt %s --topos-insert-checks --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=cf.assert

// CHECK-LABEL: @proved_by_ranges
func.func @proved_by_ranges(%x: tensor<10xf32>, %any: index, %byte: i8) -> f32 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c9 = arith.constant 9 : index
  %c10 = arith.constant 10 : index
  // The last trip starts at 8, not at 9.
  scf.for %i = %c0 to %c10 step %c4 {
    %pair = tensor.extract_slice %x[%i] [2] [1] : tensor<10xf32> to tensor<2xf32>
    %back = arith.subi %c9, %i : index
    %mirrored = tensor.extract %x[%back] : tensor<10xf32>
  }
  %low = arith.maxsi %any, %c0 : index
  %clamped = arith.minsi %low, %c9 : index
  %0 = tensor.extract %x[%clamped] : tensor<10xf32>
  %wrapped = arith.remui %any, %c10 : index
  %1 = tensor.extract %x[%wrapped] : tensor<10xf32>
  return %0 : f32
}

// CHECK-LABEL: @proved_by_extents
func.func @proved_by_extents(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %0 = tensor.generate %n {
  ^bb0(%i: index):
    %value = tensor.extract %x[%i] : tensor<?xf32>
    tensor.yield %value : f32
  } : tensor<?xf32>
  %1 = arith.addf %0, %x : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// 100 + 100 wraps around in a byte.
// CHECK-LABEL: @wraps
// CHECK: cf.assert
func.func @wraps(%x: tensor<300xf32>, %flag: i1) -> f32 {
  %zero = arith.constant 0 : i8
  %hundred = arith.constant 100 : i8
  %half = arith.select %flag, %hundred, %zero : i8
  %sum = arith.addi %half, %half : i8
  %i = arith.index_cast %sum : i8 to index
  %0 = tensor.extract %x[%i] : tensor<300xf32>
  return %0 : f32
}

// One check per row, and none in the body.
// CHECK-LABEL: @hoisted
// CHECK: %[[ROWS:.+]] = arith.constant 16 : index
// CHECK: scf.for {{.*}} to %[[ROWS]]
// CHECK-NOT: scf.for
// CHECK: cf.assert {{.*}}'tensor.extract' op index {} is outside axis 0
// CHECK: linalg.generic
func.func @hoisted(%table: tensor<100x64xf32>, %rows: tensor<16xindex>) -> tensor<16x64xf32> {
  %empty = tensor.empty() : tensor<16x64xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<16xindex>) outs(%empty : tensor<16x64xf32>) {
  ^bb0(%row: index, %out: f32):
    %j = linalg.index 1 : index
    %value = tensor.extract %table[%row, %j] : tensor<100x64xf32>
    linalg.yield %value : f32
  } -> tensor<16x64xf32>
  return %0 : tensor<16x64xf32>
}

// Each index is the result of the step before.
// CHECK-LABEL: @carried
// CHECK: linalg.reduce
// CHECK: cf.assert
// CHECK: linalg.yield
func.func @carried(%next: tensor<8xindex>, %start: tensor<index>) -> tensor<index> {
  %0 = linalg.reduce ins(%next : tensor<8xindex>) outs(%start : tensor<index>) dimensions = [0]
      (%unused: index, %at: index) {
    %value = tensor.extract %next[%at] : tensor<8xindex>
    linalg.yield %value : index
  }
  return %0 : tensor<index>
}

// CHECK-LABEL: @in_place
// CHECK: cf.assert {{.*}}'func.return' op extent {} does not fit axis 0
func.func @in_place(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32> {topos.in_place = 0}) {
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @basis
// CHECK: cf.assert {{.*}}divisor {} is not positive
// CHECK: cf.assert {{.*}}has a basis that overflows
func.func @basis(%i: index, %n: index) -> index {
  %0:2 = affine.delinearize_index %i into (4, %n) : index, index
  return %0#0 : index
}

// -----

func.func @unknown_size(%view: memref<4xf32, strided<[?]>>) {
  // expected-error @+1 {{the size of the buffer that it views is not known}}
  %0 = memref.reinterpret_cast %view to offset: [0], sizes: [8], strides: [1]
      : memref<4xf32, strided<[?]>> to memref<8xf32>
  return
}
