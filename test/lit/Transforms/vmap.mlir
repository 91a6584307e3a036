// RUN: topos-opt %s --topos-autodiff --symbol-dce | FileCheck %s --check-prefix=IR
// RUN: topos-run %s --input=3x2xf64=1,2,-3,4,5,6 --input=3xi64=0,2,1 --numerics=exact --check | FileCheck %s

// Each op of linalg gets one more loop, and what all entries share stays as it is.
// IR-LABEL: @structured_batched(%arg0: tensor<3x2xf64>, %arg1: tensor<2x2xf64>)
// IR-NOT: scf.for
// IR: iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg1, %arg0 :
// IR-NOT: scf.for
// IR: linalg.index 1
func.func private @structured(%x: tensor<2xf64>, %w: tensor<2x2xf64>) -> tensor<1xf64> {
  %zeros = arith.constant dense<0.0> : tensor<2xf64>
  %y = linalg.matvec ins(%w, %x : tensor<2x2xf64>, tensor<2xf64>) outs(%zeros : tensor<2xf64>) -> tensor<2xf64>
  %z = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%y : tensor<2xf64>) {
  ^bb0(%old: f64):
    %i = linalg.index 0 : index
    %whole = arith.index_cast %i : index to i64
    %real = arith.sitofp %whole : i64 to f64
    %new = arith.addf %old, %real : f64
    linalg.yield %new : f64
  } -> tensor<2xf64>
  %last = tensor.extract_slice %z[1] [1] [1] : tensor<2xf64> to tensor<1xf64>
  return %last : tensor<1xf64>
}

// No entry divides by 0, and the loop of each has its own length.
// IR-LABEL: @scalars_batched(%arg0: tensor<3xi64>)
// IR: arith.divsi {{.*}} : tensor<3xi64>
func.func private @scalars(%n: i64) -> index {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c12 = arith.constant 12 : i64
  %isZero = arith.cmpi eq, %n, %c0 : i64
  %start = scf.if %isZero -> i64 {
    scf.yield %c1 : i64
  } else {
    %quotient = arith.divsi %c12, %n : i64
    scf.yield %quotient : i64
  }
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> i64 : i64 {
    %next = arith.addi %sum, %c12 : i64
    scf.yield %next : i64
  }
  %result = arith.index_cast %total : i64 to index
  return %result : index
}

// IR-LABEL: @buffer_batched
// IR: scf.for
// IR: call @buffer(
func.func private @buffer(%x: tensor<2xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %slot = memref.alloca() : memref<f64>
  %first = tensor.extract %x[%c0] : tensor<2xf64>
  memref.store %first, %slot[] : memref<f64>
  %y = memref.load %slot[] : memref<f64>
  return %y : f64
}

// CHECK: 3x1xf64=13,15,41
// CHECK-NEXT: 3xi64=1,30,24
// CHECK-NEXT: 3xf64=1,-3,5
func.func @main(%x: tensor<3x2xf64>, %n: tensor<3xi64>) -> (tensor<3x1xf64>, tensor<3xi64>, tensor<3xf64>) {
  %w = arith.constant dense<[[0.0, 1.0], [2.0, 5.0]]> : tensor<2x2xf64>
  %a = topos.vmap @structured(%x, %w) over [0] : (tensor<3x2xf64>, tensor<2x2xf64>) -> tensor<3x1xf64>
  %indices = topos.vmap @scalars(%n) over [0] : (tensor<3xi64>) -> tensor<3xindex>
  %b = arith.index_cast %indices : tensor<3xindex> to tensor<3xi64>
  %c = topos.vmap @buffer(%x) over [0] : (tensor<3x2xf64>) -> tensor<3xf64>
  return %a, %b, %c : tensor<3x1xf64>, tensor<3xi64>, tensor<3xf64>
}
