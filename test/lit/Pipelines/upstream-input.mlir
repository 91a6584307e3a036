// Code that no emitter takes still runs, and gives the right answer.

// RUN: topos-run %s --entry=branches --input=2xf32=1,2 --input=i1=1 | FileCheck %s --check-prefix=THEN
// RUN: topos-run %s --entry=branches --input=2xf32=1,2 --input=i1=0 | FileCheck %s --check-prefix=ELSE
// THEN: 2xf32=-1,-2
// ELSE: 2xf32=1,2
func.func @branches(%x: tensor<2xf32>, %negate: i1) -> tensor<2xf32> {
  cf.cond_br %negate, ^negative, ^done(%x : tensor<2xf32>)
^negative:
  %0 = arith.negf %x : tensor<2xf32>
  cf.br ^done(%0 : tensor<2xf32>)
^done(%result: tensor<2xf32>):
  return %result : tensor<2xf32>
}

// RUN: topos-run %s --entry=doubling --input=2xf32=1,3 | FileCheck %s --check-prefix=WHILE
// WHILE: 2xf32=128,384
func.func @doubling(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 100.0 : f32
  %0 = scf.while (%value = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    %first = tensor.extract %value[%c0] : tensor<2xf32>
    %small = arith.cmpf olt, %first, %limit : f32
    scf.condition(%small) %value : tensor<2xf32>
  } do {
  ^bb0(%value: tensor<2xf32>):
    %twice = arith.addf %value, %value : tensor<2xf32>
    scf.yield %twice : tensor<2xf32>
  }
  return %0 : tensor<2xf32>
}

// RUN: topos-run %s --entry=fibonacci --input=2xi32=0,2 --input=2xi32=1,1 | FileCheck %s --check-prefix=SWAP
// SWAP: 2xi32=55,123
func.func @fibonacci(%a: tensor<2xi32>, %b: tensor<2xi32>) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%x = %a, %y = %b)
      -> (tensor<2xi32>, tensor<2xi32>) {
    %sum = arith.addi %x, %y : tensor<2xi32>
    scf.yield %y, %sum : tensor<2xi32>, tensor<2xi32>
  }
  return %0#0 : tensor<2xi32>
}

// RUN: topos-run %s --entry=powers --input=3xi32=2,-3,5 | FileCheck %s --check-prefix=POWERS
// POWERS: 3xi32=8,-27,125
// POWERS: 3xf32=4,-0.125,32
func.func @powers(%x: tensor<3xi32>) -> (tensor<3xi32>, tensor<3xf32>) {
  %three = arith.constant dense<3> : tensor<3xi32>
  %minus_two = arith.constant dense<[-2.0, -2.0, 2.0]> : tensor<3xf32>
  %0 = math.ipowi %x, %three : tensor<3xi32>
  %1 = math.fpowi %minus_two, %x : tensor<3xf32>, tensor<3xi32>
  return %0, %1 : tensor<3xi32>, tensor<3xf32>
}

// RUN: topos-run %s --entry=parallel_loop --input=4xf32=1,2,3,4 | FileCheck %s --check-prefix=FORALL
// FORALL: 4xf32=-1,-2,-3,-4
func.func @parallel_loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %0 = scf.forall (%i) = (0) to (4) step (2) shared_outs(%out = %empty) -> tensor<4xf32> {
    %pair = tensor.extract_slice %x[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
    %negated = arith.negf %pair : tensor<2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %negated into %out[%i] [2] [1] : tensor<2xf32> into tensor<4xf32>
    }
  }
  return %0 : tensor<4xf32>
}

// RUN: topos-run %s --entry=magnitude --input=f32=3 --input=f32=4 | FileCheck %s --check-prefix=COMPLEX
// COMPLEX: f32=5
func.func @magnitude(%re: f32, %im: f32) -> f32 {
  %z = complex.create %re, %im : complex<f32>
  %0 = complex.abs %z : complex<f32>
  return %0 : f32
}

// The gather reads what the maximum reads, but must not join it ahead of the check.
// RUN: not topos-run %s --entry=guarded --input=8xf32=1 --input=64xi64=1000000000000 2>&1 \
// RUN:   | FileCheck %s --check-prefix=GUARD
// GUARD: error: {{.*}}index 1000000000000 is too large
func.func @guarded(%table: tensor<8xf32>, %at: tensor<64xi64>) -> tensor<64xf32> {
  %zero = arith.constant dense<0> : tensor<i64>
  %largest = linalg.reduce {arith.maxui} ins(%at : tensor<64xi64>) outs(%zero : tensor<i64>)
      dimensions = [0]
  %index = tensor.extract %largest[] : tensor<i64>
  %c8 = arith.constant 8 : i64
  %fits = arith.cmpi ult, %index, %c8 : i64
  cf.assert %fits, "index {} is too large"
  %0 = tensor.generate {
  ^bb0(%i: index):
    %row = tensor.extract %at[%i] : tensor<64xi64>
    %j = arith.index_cast %row : i64 to index
    %value = tensor.extract %table[%j] : tensor<8xf32>
    tensor.yield %value : f32
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// Lanes of alternate factors would overflow and underflow, so a product keeps its order.
// RUN: topos-run %s --entry=product --input=2xf32=1.8446744e19,5.421011e-20 \
// RUN:   | FileCheck %s --check-prefix=PRODUCT
// PRODUCT: f32=1{{$}}
func.func @product(%pair: tensor<2xf32>) -> (tensor<f32>, tensor<512xf32>) {
  %pairs = topos.broadcast_along %pair axis 0 extent 256 : tensor<2xf32> -> tensor<256x2xf32>
  %factors = topos.reshape %pairs shape [512] : tensor<256x2xf32> -> tensor<512xf32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %0 = linalg.reduce {arith.mulf} ins(%factors : tensor<512xf32>) outs(%one : tensor<f32>)
      dimensions = [0]
  return %0, %factors : tensor<f32>, tensor<512xf32>
}

// The epilogue's address depends on the sum, so it cannot be prefetched ahead of it.
// RUN: topos-run %s --entry=lookup --input=16x16xf32=1 --input=65536x16xf32=2 \
// RUN:   | FileCheck %s --check-prefix=LOOKUP
// LOOKUP: 16x16xf32=2,2,2,
func.func @lookup(%a: tensor<16x16xf32>, %table: tensor<65536x16xf32>) -> tensor<16x16xf32> {
  %rows = topos.matmul %a, %a : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %float = tensor.extract %rows[%i, %j] : tensor<16x16xf32>
    %integer = arith.fptosi %float : f32 to i32
    %row = arith.index_cast %integer : i32 to index
    %value = tensor.extract %table[%row, %j] : tensor<65536x16xf32>
    tensor.yield %value : f32
  } : tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// The tangent's extent could be refined once it is there, but the caller expects a dynamic one.
// RUN: topos-run %s --entry=late_shape --input=2xf32=1,2 | FileCheck %s --check-prefix=LATE
// LATE: 2xf32=2,8
func.func private @square(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = scf.execute_region -> tensor<?xf32> {
    %product = arith.mulf %x, %x : tensor<?xf32>
    scf.yield %product : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}
func.func @late_shape(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y, %dy = topos.jvp @square(%x) wrt [0] tangents(%x)
      : (tensor<?xf32>, tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>)
  return %dy : tensor<?xf32>
}

// RUN: topos-run %s --entry=indirect --input=2xf32=1,2 | FileCheck %s --check-prefix=INDIRECT
// INDIRECT: 2xf32=-1,-2
func.func private @negate(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = arith.negf %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func @indirect(%x: tensor<2xf32>) -> tensor<2xf32> {
  %there = builtin.unrealized_conversion_cast %x : tensor<2xf32> to tuple<f32, f32>
  %back = builtin.unrealized_conversion_cast %there : tuple<f32, f32> to tensor<2xf32>
  %f = func.constant @negate : (tensor<2xf32>) -> tensor<2xf32>
  %0 = func.call_indirect %f(%back) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
