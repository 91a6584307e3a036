// The decomposition of tensor.concat inserts an empty last part where the verifier refuses it.

// RUN: topos-run %s --input=2xi32=1,2 --input=0xi32= --numerics=exact --check | FileCheck %s
// CHECK: 2xi32=1,2{{$}}

func.func @main(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %0 = tensor.concat dim(0) %x, %y : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}
