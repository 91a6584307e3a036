// The body of linalg.batch_reduce_matmul is built with signed casts, whatever its attribute says.

// RUN: topos-run %s --input=2x1x1xi8=-1 --input=1x1xi32=0 --numerics=exact --check | FileCheck %s
// CHECK: 1x1xi32=130050{{$}}

func.func @main(%x: tensor<2x1x1xi8>, %start: tensor<1x1xi32>) -> tensor<1x1xi32> {
  %0 = linalg.batch_reduce_matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%x, %x : tensor<2x1x1xi8>, tensor<2x1x1xi8>) outs(%start : tensor<1x1xi32>)
      -> tensor<1x1xi32>
  return %0 : tensor<1x1xi32>
}
