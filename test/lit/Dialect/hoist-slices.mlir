// RUN: topos-opt %s --topos-hoist-slices -o %t
// RUN: FileCheck %s --input-file=%t
// RUN: topos-opt %t --topos-hoist-slices | diff - %t
// RUN: topos-opt %s --topos-hoist-slices --stats -o %t 2>&1 | FileCheck %s --check-prefix=STATS
// RUN: %if asserts %{ topos-opt %s --topos-hoist-slices --debug-only=topos-hoist-slices -o %t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LOG %}

// STATS: {{[1-9][0-9]*}} topos-hoist-slices - Results limited to the part that is read

// LOG-DAG: 'topos.matmul' gives tensor<8x2xf32> of tensor<8x8xf32>
// LOG-DAG: 'topos.map' stays whole: most of it is read
// LOG-DAG: 'topos.log_softmax' stays whole: it cannot compute less along that axis
// LOG-DAG: 'arith.divsi' stays whole: no slice passes through such an op

!m = tensor<8x8xf32>
!row = tensor<1x8xf32>

// CHECK-LABEL: @columns
// CHECK: %[[W:.*]] = topos.narrow %arg1 axis 1 start 3 len 2
// CHECK: topos.matmul %arg0, %[[W]] {{.*}} -> tensor<8x2xf32>
// CHECK: %[[B:.*]] = topos.narrow %arg2 axis 0 start 3 len 2
// CHECK: topos.broadcast_along %[[B]] axis 0 extent 8
func.func @columns(%x: !m, %w: !m, %b: tensor<8xf32>) -> tensor<8x2xf32> {
  %z = topos.matmul %x, %w : !m, !m -> !m
  %bias = topos.broadcast_along %b axis 0 extent 8 : tensor<8xf32> -> !m
  %y = topos.add %z, %bias : !m
  %part = topos.narrow %y axis 1 start 3 len 2 : !m -> tensor<8x2xf32>
  return %part : tensor<8x2xf32>
}

// One row of the queries, and all of the keys.
// CHECK-LABEL: @attention
// CHECK: topos.map sin %{{.*}} : tensor<1x8xf32>
// CHECK: topos.map cos %arg0 : tensor<8x8xf32>
// CHECK: topos.matmul {{.*}} : tensor<1x8xf32>, tensor<8x8xf32>
// CHECK: topos.log_softmax {{.*}} : tensor<1x8xf32>
// CHECK: topos.matmul {{.*}} : tensor<1x8xf32>, tensor<8x8xf32>
func.func @attention(%x: !m) -> !row {
  %q = topos.map sin %x : !m
  %k = topos.map cos %x : !m
  %s = topos.matmul %q, %k : !m, !m -> !m
  %p = topos.log_softmax %s axis 1 : !m
  %y = topos.matmul %p, %x : !m, !m -> !m
  %part = topos.narrow %y axis 0 start 7 len 1 : !m -> !row
  return %part : !row
}

// The rows pass the softmax, and the columns do not.
// CHECK-LABEL: @two_axes
// CHECK: %[[P:.*]] = topos.log_softmax {{.*}} : tensor<1x8xf32>
// CHECK: topos.narrow {{.*}} axis 1 start 2 len 3
func.func @two_axes(%x: !m) -> tensor<1x3xf32> {
  %p = topos.log_softmax %x axis 1 : !m
  %row = topos.narrow %p axis 0 start 5 len 1 : !m -> !row
  %part = topos.narrow %row axis 1 start 2 len 3 : !row -> tensor<1x3xf32>
  return %part : tensor<1x3xf32>
}

// CHECK-LABEL: @two_merged_axes
// CHECK: topos.map exp %{{.*}} : tensor<2xf32>
func.func @two_merged_axes(%x: tensor<64xf32>) -> tensor<2x1xf32> {
  %e = topos.map exp %x : tensor<64xf32>
  %y = topos.reshape %e shape [8, 8] : tensor<64xf32> -> !m
  %rows = topos.narrow %y axis 0 start 4 len 2 : !m -> tensor<2x8xf32>
  %part = topos.narrow %rows axis 1 start 1 len 1 : tensor<2x8xf32> -> tensor<2x1xf32>
  return %part : tensor<2x1xf32>
}

// CHECK-LABEL: @two_users
// CHECK: topos.narrow %arg0 axis 0 start 2 len 3
// CHECK: %[[E:.*]] = topos.map exp
// CHECK-NOT: topos.map
// CHECK: topos.narrow %[[E]] axis 0 start 0 len 1
// CHECK: topos.narrow %[[E]] axis 0 start 2 len 1
func.func @two_users(%x: !m) -> (!row, !row) {
  %e = topos.map exp %x : !m
  %a = topos.narrow %e axis 0 start 2 len 1 : !m -> !row
  %b = topos.narrow %e axis 0 start 4 len 1 : !m -> !row
  return %a, %b : !row, !row
}

// An op that nothing uses holds no slice back, and marks stay.
// CHECK-LABEL: @upstream_ops
// CHECK: math.exp %{{.*}} {topos.detached} : tensor<1x8xf32>
// CHECK-NOT: topos.sum
// CHECK: arith.select %arg1, {{.*}} : tensor<1x8xf32>
func.func @upstream_ops(%x: !m, %flag: i1) -> !row {
  %e = math.exp %x {topos.detached} : !m
  %unused = topos.sum %e : !m -> tensor<f32>
  %y = arith.select %flag, %e, %x : !m
  %part = topos.narrow %y axis 0 start 0 len 1 : !m -> !row
  return %part : !row
}

// CHECK-LABEL: @read_in_a_region
// CHECK: topos.map exp %{{.*}} : tensor<1x8xf32>
// CHECK: scf.if
func.func @read_in_a_region(%x: !m, %other: !row, %flag: i1) -> !row {
  %e = topos.map exp %x : !m
  %y = scf.if %flag -> !row {
    %part = topos.narrow %e axis 0 start 0 len 1 : !m -> !row
    scf.yield %part : !row
  } else {
    scf.yield %other : !row
  }
  return %y : !row
}

// CHECK-LABEL: @calls
// CHECK: call @once(%arg0) {topos.checkpoint} : (tensor<8x8xf32>) -> tensor<1x8xf32>
// CHECK-COUNT-2: call @twice({{.*}} -> tensor<8x8xf32>
// CHECK: call @with_rule({{.*}} -> tensor<8x8xf32>
func.func @calls(%x: !m) -> !row {
  %a = call @once(%x) {topos.checkpoint} : (!m) -> !m
  %inner = call @twice(%x) : (!m) -> !m
  %b = call @twice(%inner) : (!m) -> !m
  %c = call @with_rule(%x) : (!m) -> !m
  %ab = topos.add %a, %b : !m
  %y = topos.add %ab, %c : !m
  %part = topos.narrow %y axis 0 start 0 len 1 : !m -> !row
  return %part : !row
}

// CHECK-LABEL: private @once
// CHECK: topos.map exp %{{.*}} : tensor<1x8xf32>
func.func private @once(%x: !m) -> !m {
  %y = topos.map exp %x : !m
  return %y : !m
}

func.func private @twice(%x: !m) -> !m {
  %y = topos.map exp %x : !m
  return %y : !m
}

func.func private @with_rule(%x: !m) -> !m attributes {topos.custom_vjp = @rule} {
  %y = topos.map exp %x : !m
  return %y : !m
}

func.func private @rule(%x: !m, %y: !m, %g: !m) -> !m {
  return %g : !m
}

//===----------------------------------------------------------------------===//
// What stays whole
//===----------------------------------------------------------------------===//

// CHECK-LABEL: @also_read_whole
// CHECK-NEXT: topos.map exp %arg0 : tensor<8x8xf32>
func.func @also_read_whole(%x: !m) -> (!m, !row) {
  %e = topos.map exp %x : !m
  %part = topos.narrow %e axis 0 start 0 len 1 : !m -> !row
  return %e, %part : !m, !row
}

// CHECK-LABEL: @little_saved
// CHECK-NEXT: topos.map exp %arg0 : tensor<8x8xf32>
func.func @little_saved(%x: !m) -> tensor<7x8xf32> {
  %e = topos.map exp %x : !m
  %part = topos.narrow %e axis 0 start 0 len 7 : !m -> tensor<7x8xf32>
  return %part : tensor<7x8xf32>
}

// CHECK-LABEL: @only_views
// CHECK-NEXT: topos.permute %arg0
// CHECK-NEXT: topos.narrow {{.*}} start 3 len 1
func.func @only_views(%x: !m) -> !row {
  %t = topos.permute %x order [1, 0] : !m -> !m
  %part = topos.narrow %t axis 0 start 3 len 1 : !m -> !row
  return %part : !row
}

// CHECK-LABEL: @along_the_softmax
// CHECK-NEXT: topos.log_softmax %arg0
func.func @along_the_softmax(%x: !m) -> !row {
  %p = topos.log_softmax %x axis 0 : !m
  %part = topos.narrow %p axis 0 start 0 len 1 : !m -> !row
  return %part : !row
}

// CHECK-LABEL: @square
// CHECK-NEXT: topos.matmul %arg0, %arg0
func.func @square(%x: !m) -> !row {
  %y = topos.matmul %x, %x : !m, !m -> !m
  %part = topos.narrow %y axis 0 start 0 len 1 : !m -> !row
  return %part : !row
}

// CHECK-LABEL: @random
// CHECK-NEXT: topos.random %arg0 shape [8, 8]
func.func @random(%key: tensor<2xi32>) -> !row {
  %r = topos.random %key shape [8, 8] : tensor<2xi32> -> !m
  %part = topos.narrow %r axis 0 start 1 len 1 : !m -> !row
  return %part : !row
}

// A zero divisor is an error anywhere, and also if the quotient is unused.
// CHECK-LABEL: @may_fail
// CHECK-NEXT: topos.neg %arg0 : tensor<8xi32>
// CHECK-NEXT: arith.remsi {{.*}} : tensor<8xi32>
// CHECK-NEXT: arith.divsi {{.*}} : tensor<8xi32>
func.func @may_fail(%x: tensor<8xi32>) -> tensor<1xi32> {
  %n = topos.neg %x : tensor<8xi32>
  %unused = arith.remsi %x, %n : tensor<8xi32>
  %q = arith.divsi %x, %x : tensor<8xi32>
  %y = topos.add %q, %n : tensor<8xi32>
  %part = topos.narrow %y axis 0 start 0 len 1 : tensor<8xi32> -> tensor<1xi32>
  return %part : tensor<1xi32>
}

// CHECK-LABEL: @other_types
// CHECK-NEXT: arith.extsi %arg0 : tensor<8xi4> to tensor<8xi32>
// CHECK-NEXT: topos.neg %arg1 : tensor<*xi32>
func.func @other_types(%x: tensor<8xi4>, %y: tensor<*xi32>) -> (tensor<1xi32>, tensor<1xi32>) {
  %wide = arith.extsi %x : tensor<8xi4> to tensor<8xi32>
  %n = topos.neg %y : tensor<*xi32>
  %a = topos.narrow %wide axis 0 start 0 len 1 : tensor<8xi32> -> tensor<1xi32>
  %b = topos.narrow %n axis 0 start 0 len 1 : tensor<*xi32> -> tensor<1xi32>
  return %a, %b : tensor<1xi32>, tensor<1xi32>
}

// The first token of each sequence. Nothing shows that %rows is %b * %t, so
// that is checked.
// CHECK-LABEL: @dynamic_rows
// CHECK-SAME: %[[B:arg2]]: index, %[[T:arg3]]: index, %[[ROWS:arg4]]: index
// CHECK: %[[USED:.*]] = arith.muli %[[B]], %[[T]]
// CHECK: %[[FITS:.*]] = arith.cmpi eq, %[[ROWS]], %[[USED]]
// CHECK: cf.assert %[[FITS]]
// CHECK: %[[FIRST:.*]] = topos.reshape %{{.*}} shape [%[[B]], 8] : tensor<?x1x8xf32>
// CHECK: topos.matmul %[[FIRST]]
// CHECK: cf.assert {{.*}} but its window ends at
func.func @dynamic_rows(%x: tensor<?x?x8xf32>, %w: tensor<8x4xf32>, %b: index, %t: index, %rows: index) -> tensor<?x1x4xf32> {
  %known = topos.expect %x shape [%b, %t, 8] : tensor<?x?x8xf32> -> tensor<?x?x8xf32>
  %n = topos.neg %known : tensor<?x?x8xf32>
  %flat = topos.reshape %n shape [%rows, 8] : tensor<?x?x8xf32> -> tensor<?x8xf32>
  %y = topos.matmul %flat, %w : tensor<?x8xf32>, tensor<8x4xf32> -> tensor<?x4xf32>
  %all = topos.reshape %y shape [%b, %t, 4] : tensor<?x4xf32> -> tensor<?x?x4xf32>
  %first = topos.narrow %all axis 1 start 0 len 1 : tensor<?x?x4xf32> -> tensor<?x1x4xf32>
  return %first : tensor<?x1x4xf32>
}

// The branch may be all that keeps the slice from an empty tensor.
// CHECK-LABEL: @guarded
// CHECK-NEXT: topos.neg %arg0 : tensor<?xf32>
func.func @guarded(%x: tensor<?xf32>, %other: tensor<1xf32>, %any: i1) -> tensor<1xf32> {
  %n = topos.neg %x : tensor<?xf32>
  %y = scf.if %any -> tensor<1xf32> {
    %first = topos.narrow %n axis 0 start 0 len 1 : tensor<?xf32> -> tensor<1xf32>
    scf.yield %first : tensor<1xf32>
  } else {
    scf.yield %other : tensor<1xf32>
  }
  return %y : tensor<1xf32>
}
