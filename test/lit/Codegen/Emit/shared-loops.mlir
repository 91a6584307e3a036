// RUN: topos-opt %s --topos-to-affine | FileCheck %s

// Neither reshape is a copy, and the two sorts share a kernel.
// CHECK-LABEL: func @sorts(
// CHECK-NOT: topos_kernel.workspace
// CHECK: topos_kernel.call @[[SORT:.*]] tasks 8(
// CHECK-NOT: copy
// CHECK: topos_kernel.call @[[SORT]] tasks 8(
// CHECK-NEXT: return
func.func @sorts(%a: tensor<8x5000xf32>, %b: tensor<8x5000xf32>) -> (tensor<8x5000xi32>, tensor<8x5000xi32>) {
  %0 = topos.argsort %a axis 1 count 5000 : tensor<8x5000xf32> -> tensor<8x5000xi32>
  %1 = topos.argsort %b axis 1 count 5000 : tensor<8x5000xf32> -> tensor<8x5000xi32>
  return %0, %1 : tensor<8x5000xi32>, tensor<8x5000xi32>
}

// A kernel cannot fail, so this loop stays on the calling thread.
// CHECK-LABEL: func @checked(
// CHECK: scf.forall
// CHECK: cf.assert
func.func @checked(%x: memref<8xi32>) {
  scf.forall (%i) in (8) {
    %n = memref.load %x[%i] : memref<8xi32>
    %one = arith.divsi %n, %n : i32
    memref.store %one, %x[%i] : memref<8xi32>
  } {topos.trip_cycles = 100000}
  return
}

// The caller finds the tasks, and the scratch for a line.
// CHECK-LABEL: func @dynamic(
// CHECK-NOT: scf.forall
// CHECK: topos_kernel.call @{{.*}} tasks 1 * %{{.*}} scratch %
// CHECK-SAME: "loops, for ? independent parts"
func.func @dynamic(%x: tensor<?x?xf32>) -> tensor<?x?xi32> {
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %0 = topos.argsort %x axis 1 count %n : tensor<?x?xf32> -> tensor<?x?xi32>
  return %0 : tensor<?x?xi32>
}

// The keys of a line are in its thread's scratch.
// CHECK: func private @[[SORT]]({{.*}} {topos_kernel.scratch_bytes = 88320 : i64}
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.copy
