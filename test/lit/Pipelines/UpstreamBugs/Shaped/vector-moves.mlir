// Unless a folder runs in between, the lowering of a broadcast repeats the first lane of a row. That
// of a deinterleave leaves `index` and `bf16` unconverted.

// RUN: topos-run %s --input=2xindex=1,2 | FileCheck %s
// CHECK: 2x1xi64=2,2

func.func @main(%x: tensor<2xindex>) -> tensor<2x1xindex> {
  %c0 = arith.constant 0 : index
  %row = vector.transfer_read %x[%c0], %c0 : tensor<2xindex>, vector<2xindex>
  %rows = vector.broadcast %row : vector<2xindex> to vector<2x2xindex>
  %even, %odd = vector.deinterleave %rows : vector<2x2xindex> -> vector<2x1xindex>
  %empty = tensor.empty() : tensor<2x1xindex>
  %y = vector.transfer_write %odd, %empty[%c0, %c0] : vector<2x1xindex>, tensor<2x1xindex>
  return %y : tensor<2x1xindex>
}
