// RUN: topos-opt %s --topos-to-affine --lower-affine --convert-scf-to-cf --topos-bind-runtime \
// RUN:   | FileCheck %s --implicit-check-not=topos_rt_kernel_begin
// RUN: topos-opt %s --topos-to-affine --lower-affine --convert-scf-to-cf \
// RUN:   --topos-bind-runtime=profile --topos-convert-to-llvm | FileCheck %s --check-prefix=PROFILE

// CHECK-LABEL: func.func private @check.entry
// CHECK-SAME: (%{{.+}}: !llvm.ptr, %{{.+}}: !llvm.ptr, %{{.+}}: !llvm.ptr, %[[CALL:.+]]: !llvm.ptr)
// CHECK: %[[OK:.+]] = arith.cmpi ult, %[[VALUE:.+]], %
// CHECK: cf.cond_br %[[OK]]
// CHECK: llvm.call @topos_rt_fail(%[[CALL]], %{{.+}}, %[[VALUE]])
// CHECK-NEXT: return
func.func @check(%i: i64, %n: i64) {
  %ok = arith.cmpi ult, %i, %n : i64
  cf.assert %ok, "{} is too large"
  return
}

// CHECK-LABEL: func.func private @threads.entry
// CHECK: llvm.call @topos_rt_parallel_for
// PROFILE-LABEL: llvm.func internal @threads.entry
// PROFILE: llvm.call @topos_rt_kernel_begin
// PROFILE: llvm.call @topos_rt_parallel_for
// PROFILE: llvm.call @topos_rt_kernel_end
func.func @threads(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %0 = topos.neg %x : tensor<1000000xf32>
  return %0 : tensor<1000000xf32>
}

// CHECK-LABEL: func.func private @small.entry
// CHECK: call @kernel.
func.func @small(%x: tensor<100xf32>) -> tensor<100xf32> {
  %0 = topos.neg %x : tensor<100xf32>
  return %0 : tensor<100xf32>
}

// CHECK-LABEL: func.func private @dynamic.entry
// CHECK: llvm.call @topos_rt_allocate
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = math.absf %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK: llvm.mlir.global external constant @check.program()
