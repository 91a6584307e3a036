// DEFINE: %{run} = topos-run %s --engine=interpreter

// The sum of 1, 4 and 7, and a loop that never runs.
// RUN: %{run} --entry=for --input=i32=1 --input=i32=8 | FileCheck %s --check-prefix=FOR
// RUN: %{run} --entry=for --input=i32=5 --input=i32=-5 | FileCheck %s --check-prefix=NEVER
// FOR: i32=12
// NEVER: i32=0

// The counter does not wrap around past its bound.
// RUN: %{run} --entry=for --input=i32=2147483646 --input=i32=2147483647 \
// RUN:   | FileCheck %s --check-prefix=LAST
// LAST: i32=2147483646
func.func @for(%low: i32, %high: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %three = arith.constant 3 : i32
  %total = scf.for %i = %low to %high step %three iter_args(%held = %zero) -> i32 : i32 {
    %next = arith.addi %held, %i : i32
    scf.yield %next : i32
  }
  return %total : i32
}

// The Collatz sequence from 27 has 111 steps.
// RUN: %{run} --entry=collatz --input=i64=27 | FileCheck %s --check-prefix=COLLATZ
// COLLATZ: i64=111
func.func @collatz(%start: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %three = arith.constant 3 : i64
  %end:2 = scf.while (%n = %start, %steps = %zero) : (i64, i64) -> (i64, i64) {
    %goes_on = arith.cmpi ne, %n, %one : i64
    scf.condition(%goes_on) %n, %steps : i64, i64
  } do {
  ^body(%n: i64, %steps: i64):
    %is_odd = arith.trunci %n : i64 to i1
    %next = scf.if %is_odd -> i64 {
      %triple = arith.muli %n, %three : i64
      %successor = func.call @increment(%triple) : (i64) -> i64
      scf.yield %successor : i64
    } else {
      %half = arith.shrui %n, %one : i64
      scf.yield %half : i64
    }
    %more = func.call @increment(%steps) : (i64) -> i64
    scf.yield %next, %more : i64, i64
  }
  return %end#1 : i64
}

func.func private @increment(%n: i64) -> i64 {
  %one = arith.constant 1 : i64
  %next = scf.execute_region -> i64 {
    %sum = arith.addi %n, %one : i64
    scf.yield %sum : i64
  }
  return %next : i64
}

// An update in place must spare a value that is used later, under any shape.
// RUN: %{run} --entry=aliases --input=4xf32=1,2,3,4 | FileCheck %s --check-prefix=ALIASES
// ALIASES: 4xf32=1,2,-3,-4
// ALIASES-NEXT: 2x2xf32=-1,-2,-3,-4
func.func @aliases(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<2x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %negated = topos.neg %x : tensor<4xf32>
  %square = topos.reshape %negated shape [2, 2] : tensor<4xf32> -> tensor<2x2xf32>
  %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%held = %negated) -> tensor<4xf32> {
    %element = tensor.extract %x[%i] : tensor<4xf32>
    %next = tensor.insert %element into %held[%i] : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %y, %square : tensor<4xf32>, tensor<2x2xf32>
}

// A selector has 64 bits.
// RUN: %{run} --entry=switch --input=index=1 | FileCheck %s --check-prefix=CASE
// RUN: %{run} --entry=switch --input=index=4294967297 | FileCheck %s --check-prefix=DEFAULT
// CASE: i32=7
// DEFAULT: i32=0
func.func @switch(%selector: index) -> i32 {
  %y = scf.index_switch %selector -> i32
  case 1 {
    %seven = arith.constant 7 : i32
    scf.yield %seven : i32
  }
  default {
    %zero = arith.constant 0 : i32
    scf.yield %zero : i32
  }
  return %y : i32
}

// A tensor outlives its block, since every trip reads it.
// RUN: %{run} --entry=branches --input=2xi32=1,2 | FileCheck %s --check-prefix=BRANCHES
// BRANCHES: 2xi32=8,16
func.func @branches(%x: tensor<2xi32>) -> tensor<2xi32> {
  %one = arith.constant 1 : i32
  %twice = arith.addi %x, %x : tensor<2xi32>
  cf.br ^loop(%twice, %one : tensor<2xi32>, i32)
^loop(%held: tensor<2xi32>, %trip: i32):
  %next = arith.addi %held, %twice : tensor<2xi32>
  %later = arith.addi %trip, %one : i32
  cf.switch %trip : i32, [
    default: ^loop(%next, %later : tensor<2xi32>, i32),
    3: ^exit(%next : tensor<2xi32>)
  ]
^exit(%y: tensor<2xi32>):
  return %y : tensor<2xi32>
}

// RUN: %{run} --entry=parallel --input=4xi32=1,2,3,4 | FileCheck %s --check-prefix=PARALLEL
// PARALLEL: 4xi32=1,2,9,4
// PARALLEL-NEXT: i32=24
func.func @parallel(%x: tensor<4xi32>) -> (tensor<4xi32>, i32) {
  %y = scf.forall (%i) = (0) to (4) step (2) shared_outs(%shared = %x) -> tensor<4xi32> {
    %part = tensor.extract_slice %shared[%i] [1] [1] : tensor<4xi32> to tensor<1xi32>
    %square = arith.muli %part, %part : tensor<1xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %square into %shared[%i] [1] [1]
          : tensor<1xi32> into tensor<4xi32>
    }
  }
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1 : i32
  %product = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%one) -> i32 {
    %factor = tensor.extract %x[%i] : tensor<4xi32>
    scf.reduce(%factor : i32) {
    ^combine(%a: i32, %b: i32):
      %both = arith.muli %a, %b : i32
      scf.reduce.return %both : i32
    }
  }
  return %y, %product : tensor<4xi32>, i32
}
