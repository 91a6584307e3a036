// The verifiers refuse a literal offset outside its axis, even for a slice that is empty.

// RUN: topos-run %s --entry=at_end --input=2xf32=1,2 --check | FileCheck %s --check-prefix=END
// END: 2xf32=1,2{{$}}
func.func @join(%x: tensor<2xf32>) -> tensor<2xf32> {
  %none = tensor.extract_slice %x[0] [0] [1] : tensor<2xf32> to tensor<0xf32>
  %0 = tensor.concat dim(0) %x, %none : (tensor<2xf32>, tensor<0xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func @at_end(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y, %g = topos.vjp @join(%x) wrt [0] seeds(%x)
      : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  return %g : tensor<2xf32>
}

// --expand-strided-metadata turns the constant into a literal.
// RUN: topos-run %s --entry=negative --input=2xf32=1,2 --input=index=0 --check \
// RUN:   | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: 0xf32=
func.func @negative(%x: tensor<2xf32>, %size: index) -> tensor<?xf32> {
  %at = arith.constant -1 : index
  %0 = tensor.extract_slice %x[%at] [%size] [1] : tensor<2xf32> to tensor<?xf32>
  %1 = arith.negf %0 : tensor<?xf32>
  return %1 : tensor<?xf32>
}
