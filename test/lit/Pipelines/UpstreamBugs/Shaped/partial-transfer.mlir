// Bufferization drops the contents of a tensor if a write starts at its origin and the vector is as
// long as its leading axes, even if the vector runs along another axis or has a mask.

// RUN: topos-run %s --input=2x2xi32=1,2,3,4 --input=index=1 | FileCheck %s
// CHECK: 2x2xi32=9,9,3,4
// CHECK: 2x2xi32=9,2,3,4

func.func @main(%x: tensor<2x2xi32>, %n: index) -> (tensor<2x2xi32>, tensor<2x2xi32>) {
  %c0 = arith.constant 0 : index
  %row = arith.constant dense<9> : vector<2xi32>
  %0 = vector.transfer_write %row, %x[%c0, %c0] : vector<2xi32>, tensor<2x2xi32>
  %all = arith.constant dense<9> : vector<2x2xi32>
  %mask = vector.create_mask %n, %n : vector<2x2xi1>
  %1 = vector.transfer_write %all, %x[%c0, %c0], %mask : vector<2x2xi32>, tensor<2x2xi32>
  return %0, %1 : tensor<2x2xi32>, tensor<2x2xi32>
}
