// RUN: topos-opt %s --topos-insert-checks --topos-decompose --topos-normalize --topos-fuse \
// RUN:   | topos-opt | FileCheck %s

// The extents of %y and of the second sum are checked once, ahead of all nests. They then have the
// names of those of %x, so the three ops are one loop.
// CHECK-LABEL: @equal_extents
// CHECK-COUNT-2: cf.assert
// CHECK-NOT: cf.assert
// CHECK: topos_kernel.nest [s0 * s1](
// CHECK-NOT: topos_kernel.nest
func.func @equal_extents(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %e = math.exp %x : tensor<?x?xf32>
  %0 = arith.addf %e, %y : tensor<?x?xf32>
  %1 = arith.mulf %0, %y : tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// A reshape and a transposition are only strides.
// CHECK-LABEL: @views
// CHECK: topos_kernel.nest [4, s0](
// CHECK-NEXT: topos_kernel.load %arg0[1, 4]
// CHECK-NOT: topos_kernel.nest
func.func @views(%x: tensor<?x4xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%n) : tensor<4x?xf32>
  %turned = linalg.transpose ins(%x : tensor<?x4xf32>) outs(%empty : tensor<4x?xf32>) permutation = [1, 0]
  %flat = tensor.collapse_shape %turned [[0, 1]] : tensor<4x?xf32> into tensor<?xf32>
  %0 = math.exp %flat : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @diagonal
// CHECK: topos_kernel.load %arg0[s0 + 1]
func.func @diagonal(%x: tensor<?x?xf32>, %out: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<?x?xf32>) outs(%out : tensor<?xf32>) {
  ^bb0(%in: f32, %unused: f32):
    linalg.yield %in : f32
  } -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// A check that may not run says nothing outside of its branch.
// CHECK-LABEL: @in_a_branch
// CHECK: %[[N:.+]] = tensor.dim %arg1
// CHECK: scf.if
// CHECK: cf.assert
// CHECK: } else {
// CHECK: topos_kernel.nest [s0](%[[N]])
func.func @in_a_branch(%x: tensor<?xf32>, %y: tensor<?xf32>, %adds: i1) -> tensor<?xf32> {
  %0 = scf.if %adds -> tensor<?xf32> {
    %sum = arith.addf %y, %x : tensor<?xf32>
    scf.yield %sum : tensor<?xf32>
  } else {
    %e = math.exp %y : tensor<?xf32>
    scf.yield %e : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}
