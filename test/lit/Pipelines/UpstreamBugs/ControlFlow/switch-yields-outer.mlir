// One-shot bufferization does not know that the result of an scf.index_switch may be a tensor from
// outside it, and lets an update of the result change that tensor.

// RUN: topos-run %s --input=2xi32=1,2 --input=i64=0 --check | FileCheck %s
// CHECK: 2xi32=11,8{{$}}

func.func @main(%x: tensor<2xi32>, %key: index) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %nine = arith.constant 9 : i32
  %outer = arith.addi %x, %x : tensor<2xi32>
  %chosen = scf.index_switch %key -> tensor<2xi32>
  case 0 {
    scf.yield %outer : tensor<2xi32>
  }
  default {
    %square = arith.muli %x, %x : tensor<2xi32>
    scf.yield %square : tensor<2xi32>
  }
  %changed = tensor.insert %nine into %chosen[%c0] : tensor<2xi32>
  %sum = arith.addi %changed, %outer : tensor<2xi32>
  return %sum : tensor<2xi32>
}
