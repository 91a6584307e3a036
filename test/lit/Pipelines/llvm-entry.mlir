// RUN: topos-run %s --entry=square --input=f32=3 --check | FileCheck %s --check-prefix=SQUARE
// SQUARE: f32=9
// SQUARE-NEXT: largest_difference: 0
llvm.func @square(%x: f32) -> f32 {
  %y = arith.mulf %x, %x : f32
  llvm.return %y : f32
}

// RUN: topos-run %s --entry=choose --input=i1=true --input=f32=4 | FileCheck %s --check-prefix=CHOOSE
// CHOOSE: f32=16
llvm.func @choose(%squared: i1, %x: f32) -> f32 {
  llvm.cond_br %squared, ^square, ^done(%x : f32)
^square:
  %y = llvm.call @square(%x) : (f32) -> f32
  llvm.br ^done(%y : f32)
^done(%result: f32):
  llvm.return %result : f32
}
