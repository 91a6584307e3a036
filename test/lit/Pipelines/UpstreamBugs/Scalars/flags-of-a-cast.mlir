// Upstream copies these flags to the LLVM dialect as an attribute of arith, which
// mlir-translate cannot read.

// RUN: topos-opt %s --topos-to-llvm | mlir-translate --mlir-to-llvmir | FileCheck %s
// CHECK: fpext float
// CHECK: fptrunc double

func.func @f(%x: f32, %y: f64) -> f32 {
  %wide = arith.extf %x fastmath<contract> : f32 to f64
  %sum = arith.addf %wide, %y : f64
  %narrow = arith.truncf %sum fastmath<contract> : f64 to f32
  return %narrow : f32
}
