// The loop goes on 100 times for each time that it ends.

// RUN: topos-opt %s --topos-weigh-loops | FileCheck %s

func.func @example() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  cf.br ^test(%c0 : index)
^test(%i: index):
  %more = arith.cmpi slt, %i, %c100 : index
  cf.cond_br %more, ^body, ^end
^body:
  %next = arith.addi %i, %c1 : index
  cf.br ^test(%next : index)
^end:
  return
}

// CHECK: cf.cond_br %1 weights([100, 1]), ^bb2, ^bb3
