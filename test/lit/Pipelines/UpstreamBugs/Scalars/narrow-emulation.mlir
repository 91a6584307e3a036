// The emulation of narrow floats lets the rounding between two ops be removed. Here it turns 257
// into 256.

// RUN: topos-run %s --input=bf16=256 --input=bf16=1 --numerics=exact --check | FileCheck %s
// CHECK: bf16=0{{$}}

func.func @main(%x: bf16, %y: bf16) -> bf16 {
  %0 = arith.addf %x, %y : bf16
  %1 = arith.subf %0, %x : bf16
  return %1 : bf16
}
