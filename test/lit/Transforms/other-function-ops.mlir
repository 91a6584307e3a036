// RUN: topos-opt %s -split-input-file --topos-autodiff=func=f | FileCheck %s

// The derivative is the same kind of op where that kind can return two values.
// CHECK-LABEL: ml_program.func @f_grad(%arg0: f32) -> (f32, f32)
// CHECK: math.cos
// CHECK: ml_program.return
ml_program.func @f(%x: f32) -> f32 {
  %y = math.sin %x : f32
  ml_program.return %y : f32
}

// -----

// CHECK-LABEL: func.func @f_grad(%arg0: f32) -> (f32, f32)
// CHECK-NOT: llvm.call
// CHECK: scf.if
// CHECK: math.cos
llvm.func @f(%x: f32) -> f32 {
  %zero = llvm.mlir.constant(0.0 : f32) : f32
  %positive = llvm.fcmp "ogt" %x, %zero : f32
  llvm.cond_br %positive, ^bend, ^end(%x : f32)
^bend:
  %s = llvm.call @bend(%x) : (f32) -> f32
  llvm.br ^end(%s : f32)
^end(%y: f32):
  llvm.return %y : f32
}

llvm.func @bend(%x: f32) -> f32 {
  %s = llvm.intr.sin(%x) : (f32) -> f32
  %y = llvm.fmul %s, %x : f32
  llvm.return %y : f32
}

// -----

// Its verifier allows one result.
// CHECK-LABEL: func.func @f_grad(%arg0: f32) -> (f32, f32)
emitc.func @f(%x: f32) -> f32 {
  %y = arith.mulf %x, %x : f32
  emitc.return %y : f32
}
