// RUN: topos-opt %s --topos-sparse-updates='keep-derivatives=false' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: topos-opt %s --topos-sparse-updates='keep-derivatives=false reorder-sums' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST

!table = tensor<100x8xf32>
!rows = tensor<3x8xf32>
!s = !topos.selection<3x100>

// To keep the bits, the rows of one term are first added up among themselves.
// CHECK-LABEL: @two_lookups
// FAST-NOT: topos.scatter
// EXACT: topos.scatter %arg{{[01]}}, {{.*}} -> tensor<3x8xf32>
// CHECK: %[[TOTAL:.*]] = topos.scatter {{.*}} !topos.selection<6x100>
// CHECK-NEXT: return %[[TOTAL]]
func.func @two_lookups(%a: !rows, %b: !rows, %s: !s, %t: !s) -> !table {
  %0 = topos.scatter %a, %s : !rows, !s -> !table
  %1 = topos.scatter %b, %t : !rows, !s -> !table
  %2 = topos.add %0, %1 : !table
  return %2 : !table
}

// CHECK-LABEL: @stacked
// CHECK: scf.for {{.*}} -> (tensor<15x8xf32>, tensor<15xi32>)
// CHECK: %[[TOTAL:.*]] = topos.scatter {{.*}} !topos.selection<15x100>
// CHECK-NEXT: return %[[TOTAL]]
func.func @stacked(%rows: !rows, %s: !s) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %zeros = topos.leaf dense<0.0> : !table
  %total = scf.for %i = %c0 to %c5 step %c1 iter_args(%held = %zeros) -> !table {
    %0 = topos.scatter %rows, %s : !rows, !s -> !table
    %1 = topos.add %held, %0 : !table
    scf.yield %1 : !table
  }
  return %total : !table
}

// With no bound on the trips, each that adds a term steps only its own rows.
// CHECK-LABEL: @in_place
// CHECK-NOT: topos.{{(add|scatter) .*}} tensor<100x8xf32>
// CHECK: return
func.func @in_place(%rows: !rows, %s: !s, %trips: index, %adds: i1) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = topos.leaf dense<0.0> : !table
  %total = scf.for %i = %c0 to %trips step %c1 iter_args(%held = %zeros) -> !table {
    %next = scf.if %adds -> !table {
      %0 = topos.scatter %rows, %s : !rows, !s -> !table
      %1 = topos.add %held, %0 : !table
      scf.yield %1 : !table
    } else {
      scf.yield %held : !table
    }
    scf.yield %next : !table
  }
  return %total : !table
}

// A start that may hold -0 costs one pass, and not one per trip.
// CHECK-LABEL: @dense_start
// EXACT: topos.add %arg0, {{.*}} : tensor<100x8xf32>
// CHECK: scf.for
// FAST: topos.scatter {{.*}} !topos.selection<15x100>
// FAST-NEXT: topos.add %arg0,
// CHECK-NOT: topos.{{(add|scatter) .*}} tensor<100x8xf32>
// CHECK: return
func.func @dense_start(%start: !table, %rows: !rows, %s: !s) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %total = scf.for %i = %c0 to %c5 step %c1 iter_args(%held = %start) -> !table {
    %0 = topos.scatter %rows, %s : !rows, !s -> !table
    %1 = topos.add %held, %0 : !table
    scf.yield %1 : !table
  }
  return %total : !table
}

// CHECK-LABEL: @norm
// EXACT: topos.sum {{.*}} : tensor<100x8xf32>
// FAST-NOT: tensor<100x8xf32>
// FAST: topos.leaf dense<7.760000e+02>
// FAST: topos.sum {{.*}} : tensor<3x8xf64>
func.func @norm(%rows: !rows, %s: !s) -> tensor<f32> {
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.mul %0, %0 : !table
  %2 = topos.sum %1 : !table -> tensor<f32>
  return %2 : tensor<f32>
}

// The check of a row's index outlives the total that it was added to.
// CHECK-LABEL: @single_row
// CHECK: topos.narrow_at {{.*}}, %arg3 axis 0
// CHECK-NOT: topos.update_at
// CHECK: topos.scatter {{.*}} !topos.selection<4x100>
func.func @single_row(%rows: !rows, %s: !s, %row: tensor<1x8xf32>, %at: index) -> !table {
  %0 = topos.scatter %rows, %s : !rows, !s -> !table
  %1 = topos.narrow_at %0, %at axis 0 len 1 : !table, index -> tensor<1x8xf32>
  %2 = topos.add %1, %row : tensor<1x8xf32>
  %3 = topos.update_at %0, %2, %at axis 0 : !table, tensor<1x8xf32>, index -> !table
  return %3 : !table
}
