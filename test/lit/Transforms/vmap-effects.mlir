// RUN: topos-run %s --input=3xi64=1,2,3 | FileCheck %s

// A call that takes nothing of an entry still runs once for each, if it has an effect.
memref.global "private" @count : memref<i64> = dense<0>

func.func private @next() -> i64 {
  %count = memref.get_global @count : memref<i64>
  %one = arith.constant 1 : i64
  %old = memref.load %count[] : memref<i64>
  %new = arith.addi %old, %one : i64
  memref.store %new, %count[] : memref<i64>
  return %new : i64
}

func.func private @scale(%x: i64) -> i64 {
  %factor = call @next() : () -> i64
  %y = arith.muli %x, %factor : i64
  return %y : i64
}

// CHECK: 3xi64=1,4,9
func.func @main(%x: tensor<3xi64>) -> tensor<3xi64> {
  %y = topos.vmap @scale(%x) over [0] : (tensor<3xi64>) -> tensor<3xi64>
  return %y : tensor<3xi64>
}
