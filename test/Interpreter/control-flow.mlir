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
