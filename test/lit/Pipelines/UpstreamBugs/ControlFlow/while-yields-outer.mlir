// One-shot bufferization lets the first region of an scf.while write in place to a tensor that the
// second yields, although that tensor is made once, outside the loop.

// RUN: topos-run %s --input=2xi32=0,0 --input=2xi32=1,2 --check | FileCheck %s
// CHECK: 2xi32=3,2{{$}}

func.func @main(%x: tensor<2xi32>, %y: tensor<2xi32>) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %outer = arith.addi %x, %y : tensor<2xi32>
  %0:2 = scf.while (%trip = %c0, %held = %x) : (index, tensor<2xi32>) -> (index, tensor<2xi32>) {
    %old = tensor.extract %held[%c0] : tensor<2xi32>
    %two = arith.constant 2 : i32
    %new = arith.addi %old, %two : i32
    %changed = tensor.insert %new into %held[%c0] : tensor<2xi32>
    %goes = arith.cmpi ult, %trip, %c3 : index
    scf.condition(%goes) %trip, %changed : index, tensor<2xi32>
  } do {
  ^bb0(%trip: index, %unused: tensor<2xi32>):
    %next = arith.addi %trip, %c1 : index
    scf.yield %next, %outer : index, tensor<2xi32>
  }
  return %0#1 : tensor<2xi32>
}
