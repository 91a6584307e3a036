// The bound of the inner loop is an argument of a block that the lowering of scf.while takes away.
// Its reduction is of tensors, for which upstream has no buffers.

// RUN: topos-run %s --input=2xi32=1,2 --input=i64=4 --check | FileCheck %s
// CHECK: 2xi32=5,10{{$}}

func.func @main(%x: tensor<2xi32>, %n: index) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %r:2 = scf.while (%i = %c0, %held = %x) : (index, tensor<2xi32>) -> (index, tensor<2xi32>) {
    %goes = arith.cmpi slt, %i, %n : index
    scf.condition(%goes) %i, %held : index, tensor<2xi32>
  } do {
  ^bb0(%i: index, %held: tensor<2xi32>):
    %total = scf.parallel (%j) = (%c0) to (%i) step (%c2) init (%held) -> tensor<2xi32> {
      scf.reduce(%x : tensor<2xi32>) {
      ^bb0(%a: tensor<2xi32>, %b: tensor<2xi32>):
        %sum = arith.addi %a, %b : tensor<2xi32>
        scf.reduce.return %sum : tensor<2xi32>
      }
    }
    %next = arith.addi %i, %c1 : index
    scf.yield %next, %total : index, tensor<2xi32>
  }
  return %r#1 : tensor<2xi32>
}
