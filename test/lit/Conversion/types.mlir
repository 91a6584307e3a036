// RUN: topos-opt %s --convert-topos-to-linalg --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=topos.selection --implicit-check-not=unrealized

!s = !topos.selection<4x5>

// CHECK-LABEL: @branches(%arg0: tensor<4xi32>, %arg1: i1) -> tensor<4xi32>
// CHECK: ^bb1(%{{.*}}: tensor<4xi32>):
func.func @branches(%s: !s, %again: i1) -> !s {
  cf.br ^loop(%s : !s)
^loop(%held: !s):
  cf.cond_br %again, ^loop(%held : !s), ^exit
^exit:
  return %held : !s
}

// CHECK-LABEL: @indirect
// CHECK: constant @branches : (tensor<4xi32>, i1) -> tensor<4xi32>
func.func @indirect(%s: !s, %again: i1) -> !s {
  %f = constant @branches : (!s, i1) -> !s
  %y = call_indirect %f(%s, %again) : (!s, i1) -> !s
  return %y : !s
}

// CHECK-LABEL: @unreachable
// CHECK-NEXT: return %arg0 : tensor<4xi32>
// CHECK-NEXT: }
func.func @unreachable(%s: !s) -> !s {
  return %s : !s
^never:
  %0 = topos.one_hot %s : !s -> tensor<4x5xf32>
  return %s : !s
}

// Another compiler's casts of signedness have nothing left to do.
// CHECK-LABEL: @bytes() -> tensor<2xi8>
// CHECK-NEXT: %[[BYTES:.*]] = arith.constant dense<[-1, 1]> : tensor<2xi8>
// CHECK-NEXT: return %[[BYTES]]
func.func @bytes() -> tensor<2xi8> {
  %0 = arith.constant dense<[255, 1]> : tensor<2xui8>
  %1 = builtin.unrealized_conversion_cast %0 : tensor<2xui8> to tensor<2xi8>
  return %1 : tensor<2xi8>
}

// CHECK-LABEL: @sparse_bytes() -> tensor<3xi8>
// CHECK-NEXT: arith.constant sparse<{{\[}}[0], [2]], [-1, 7]> : tensor<3xi8>
func.func @sparse_bytes() -> tensor<3xui8> {
  %0 = arith.constant sparse<[[0], [2]], [255, 7]> : tensor<3xui8>
  return %0 : tensor<3xui8>
}

// Each of these ops has a folder that would apply.
// CHECK-LABEL: @folds_nothing
// CHECK: arith.addi
// CHECK: arith.select
// CHECK-COUNT-2: arith.negf
func.func @folds_nothing(%i: i32, %s: !s, %x: tensor<2xf32>) -> (i32, !s, tensor<2xf32>) {
  %zero = arith.constant 0 : i32
  %true = arith.constant true
  %sum = arith.addi %i, %zero : i32
  %chosen = arith.select %true, %s, %s : !s
  %0 = topos.neg %x : tensor<2xf32>
  %1 = topos.neg %0 : tensor<2xf32>
  return %sum, %chosen, %1 : i32, !s, tensor<2xf32>
}

// -----

// An op of another dialect needs its type, and no topos op needs a change.
// CHECK-LABEL: @types_stay(%arg0: tensor<2xui8>, %arg1: tensor<2xf32>)
// CHECK: arith.negf
func.func @types_stay(%bytes: tensor<2xui8>, %x: tensor<2xf32>) {
  %0 = bufferization.to_buffer %bytes : tensor<2xui8> to memref<2xui8>
  %1 = topos.neg %x : tensor<2xf32>
  return
}
