// math.isinf and math.isnormal have no lowering to LLVM.

// RUN: topos-run %s --input=4xf16=-inf,1,1e-6,nan --numerics=exact --check | FileCheck %s
// CHECK: 4xi1=1,0,0,0{{$}}
// CHECK: 4xi1=0,1,0,0{{$}}

func.func @main(%x: tensor<4xf16>) -> (tensor<4xi1>, tensor<4xi1>) {
  %0 = math.isinf %x : tensor<4xf16>
  %1 = math.isnormal %x : tensor<4xf16>
  return %0, %1 : tensor<4xi1>, tensor<4xi1>
}
