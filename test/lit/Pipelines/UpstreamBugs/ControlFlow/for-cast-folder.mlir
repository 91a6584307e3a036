// ForOpTensorCastFolder gives a carried tensor its first shape, even if the loop changes it.

// RUN: topos-run %s --input=1xf32=1 --numerics=exact --check | FileCheck %s
// CHECK: 3xf32=1,-1,1{{$}}

func.func @growing(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%so_far = %x) -> tensor<?xf32> {
    %negated = arith.negf %so_far : tensor<?xf32>
    %longer = tensor.concat dim(0) %negated, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %longer : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}
