// TruncFSIToFPToSIToFP merges two roundings into one. This integer is just above a tie of bf16, and
// on it once it is an f32.

// RUN: topos-run %s --input=i32=33685505 --numerics=exact --check | FileCheck %s
// CHECK: f32=33554432{{$}}
// CHECK: f32=33816576{{$}}

func.func @main(%n: i32) -> (f32, f32) {
  %single = arith.sitofp %n : i32 to f32
  %twice = arith.truncf %single : f32 to bf16
  %once = arith.sitofp %n : i32 to bf16
  %0 = arith.extf %twice : bf16 to f32
  %1 = arith.extf %once : bf16 to f32
  return %0, %1 : f32, f32
}
