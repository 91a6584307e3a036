// RUN: topos-opt %s --topos-sparse-updates --convert-topos-to-linalg=sparse-updates=false \
// RUN:   --canonicalize | FileCheck %s --implicit-check-not=unrealized
// RUN: topos-opt %s --convert-topos-to-linalg --canonicalize | FileCheck %s
// RUN: topos-opt %s --convert-topos-to-linalg=sparse-updates=false | FileCheck %s --check-prefix=DENSE
// RUN: topos-opt %s --topos-sparse-updates --stats -o %t 2>&1 | FileCheck %s --check-prefix=STATS
// RUN: %if asserts %{ topos-opt %s --topos-sparse-updates --debug-only=topos-sparse-updates -o %t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LOG %}

// DENSE-LABEL: @descent
// DENSE: linalg.fill {{.*}} -> tensor<100x8xf32>
// DENSE-LABEL: @run_time_rate

// STATS: 3 topos-sparse-updates - Steps limited to the selected rows

// LOG-COUNT-3: 'topos.sub' becomes sparse
// LOG-NEXT: 'topos.sub' stays dense: its rows are not floats
// LOG-NEXT: 'topos.add' stays dense: it changes the other rows
// LOG-NEXT: 'topos.add' stays dense: it can join the pass that computes its table
// LOG-NEXT: 'topos.sub' stays dense: the other rows may have a derivative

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
// CHECK: %[[COUNT:.*]] = arith.select %{{.*}}, %c0, %c1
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

// CHECK-LABEL: @many_rows
// CHECK: linalg.fill {{.*}} -> tensor<11x8xf32>
func.func @many_rows(%table: tensor<11x8xf32>, %rows: !rows, %s: !topos.selection<3x11>)
    -> tensor<11x8xf32> {
  %0 = topos.scatter %rows, %s : !rows, !topos.selection<3x11> -> tensor<11x8xf32>
  %1 = topos.sub %table, %0 : tensor<11x8xf32>
  return %1 : tensor<11x8xf32>
}

// CHECK-LABEL: @integers
// CHECK: linalg.fill {{.*}} -> tensor<100xi32>
func.func @integers(%table: tensor<100xi32>, %rows: tensor<3xi32>, %s: !s) -> tensor<100xi32> {
  %0 = topos.scatter %rows, %s : tensor<3xi32>, !s -> tensor<100xi32>
  %1 = topos.sub %table, %0 : tensor<100xi32>
  return %1 : tensor<100xi32>
}

// Adding +0 changes a -0.
// CHECK-LABEL: @ascent
// CHECK: linalg.fill {{.*}} -> tensor<100x8xf32>
func.func @ascent(%table: !table, %rows: !rows, %s: !s) -> !table {
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.add %table, %0 : !table
  return %1 : !table
}

// CHECK-LABEL: @moment
// CHECK: linalg.fill {{.*}} -> tensor<100x8xf32>
func.func @moment(%mean: !table, %rows: !rows, %s: !s, %rate: tensor<f32>) -> !table {
  %rates = topos.broadcast %rate shape [100, 8] : tensor<f32> -> !table
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.mul %rates, %0 : !table
  %2 = topos.mul %rates, %mean : !table
  %3 = topos.add %2, %1 : !table
  return %3 : !table
}

// Where the shift is 0, skipping the other rows would lose their derivative.
// CHECK-LABEL: @shifted
// CHECK: linalg.fill {{.*}} -> tensor<100x8xf32>
func.func @shifted(%table: !table, %rows: !rows, %s: !s, %shift: tensor<f32>) -> !table {
  %shifts = topos.broadcast %shift shape [100, 8] : tensor<f32> -> !table
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.add %0, %shifts : !table
  %2 = topos.sub %table, %1 : !table
  return %2 : !table
}
