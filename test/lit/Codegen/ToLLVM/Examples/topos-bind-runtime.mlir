// A failed check tells the runtime and returns. The function becomes a program.

// RUN: topos-opt %s --topos-bind-runtime | FileCheck %s

func.func @example(%ok: i1) {
  cf.assert %ok, "it failed"
  return
}

// CHECK: func.func private @example.entry
// CHECK:   cf.cond_br
// CHECK:   llvm.call @topos_rt_fail
// CHECK: llvm.mlir.global external constant @example.program()
