// RUN: topos-opt %s --convert-topos-to-linalg --canonicalize | FileCheck %s

!table = tensor<100x8xf32>
!rows = tensor<3x8xf32>
!s = !topos.selection<3x100>

// Nothing the size of the table is computed.
// CHECK-LABEL: @descent({{.*}} {
// CHECK-NOT: -> tensor<100x8xf32>
// CHECK: arith.subf
// CHECK-NOT: -> tensor<100x8xf32>
// CHECK: %[[Y:.*]] = scf.for {{.*}} to %c3 {{.*}} = %arg0)
// CHECK-NOT: linalg
// CHECK: return %[[Y]]
func.func @descent(%table: !table, %rows: !rows, %s: !s) -> !table {
  %rate = topos.leaf dense<0.1> : !table
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.mul %0, %rate : !table
  %2 = topos.sub %table, %1 : !table
  return %2 : !table
}

// A rate such as -1 or inf does change the other rows.
// CHECK-LABEL: @run_time_rate
// CHECK: %[[COUNT:.*]] = arith.select %{{.*}}, %c0, %c100
// CHECK-NEXT: scf.for {{.*}} to %[[COUNT]]
func.func @run_time_rate(%table: !table, %rows: !rows, %s: !s, %rate: tensor<f32>) -> !table {
  %rates = topos.broadcast %rate shape [100, 8] : tensor<f32> -> !table
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.mul %rates, %0 : !table
  %2 = topos.sub %table, %1 : !table
  return %2 : !table
}

// CHECK-LABEL: @gradient_is_needed_whole
// CHECK: linalg.fill {{.*}} -> tensor<100x8xf32>
func.func @gradient_is_needed_whole(%table: !table, %rows: !rows, %s: !s) -> (!table, !table) {
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.sub %table, %0 : !table
  return %1, %0 : !table, !table
}

// CHECK-LABEL: @rate_per_element
// CHECK: linalg.fill {{.*}} -> tensor<100x8xf32>
func.func @rate_per_element(%table: !table, %rows: !rows, %s: !s, %rates: !table) -> !table {
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.mul %rates, %0 : !table
  %2 = topos.sub %table, %1 : !table
  return %2 : !table
}
