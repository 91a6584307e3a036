// RUN: topos-opt %s --split-input-file --topos-infer-shapes \
// RUN:   | FileCheck %s --implicit-check-not='*x' --implicit-check-not='?'

!t = tensor<*xf32>

// CHECK-LABEL: @every_family
// CHECK-SAME: -> (tensor<f32>, tensor<4xi32>, tensor<4x5xf64>, tensor<2x2xi1>)
func.func @every_family(%x: tensor<2x3xf32>, %indices: tensor<4xi64>, %key: tensor<2xi32>,
                        %at: index) -> (!t, tensor<*xi32>, tensor<?x?xf64>, tensor<*xi1>) {
  // CHECK: topos.add {{.*}} : tensor<2x3xf32>
  %0 = topos.add %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> !t
  %1 = topos.map exp %0 : !t
  %2 = topos.where %0, %1, %0 : !t
  %3 = topos.permute %2 order [1, 0] : !t -> !t
  // CHECK: topos.matmul {{.*}} -> tensor<3x3xf32>
  %4 = topos.matmul %3, %2 : !t, !t -> !t
  // CHECK: topos.concat {{.*}} -> tensor<5x3xf32>
  %5 = topos.concat %4, %2 axis 0 : !t, !t -> !t
  %s = topos.selection %indices vocab 5 : tensor<4xi64> -> !topos.selection<?x?>
  // CHECK: topos.gather {{.*}} !topos.selection<4x5> -> tensor<4x3xf32>
  %6 = topos.gather %5, %s : !t, !topos.selection<?x?> -> !t
  %7 = topos.pad %6 axis 1 start 1 full_extent 9 : !t -> !t
  // CHECK: topos.unfold {{.*}} -> tensor<4x3x2xf32>
  %8 = topos.unfold %7 axis 1 size 2 step 3 dilation 2 : !t -> !t
  %9 = topos.fold %8 axis 1 size 2 step 3 dilation 2 extent 10 : !t -> !t
  // CHECK: topos.scatter {{.*}} -> tensor<5x10xf32>
  %10 = topos.scatter %9, %s : !t, !topos.selection<?x?> -> !t
  %11 = topos.narrow_at %10, %at axis 1 len 2 : !t, index -> !t
  %12 = topos.update_at %10, %11, %at axis 1 : !t, !t, index -> !t
  %13 = topos.broadcast_along %12 axis 1 extent 7 : !t -> !t
  // CHECK: topos.logsumexp {{.*}} -> tensor<7x10xf32>
  %14 = topos.logsumexp %13 axis 0 : !t -> !t
  %sum = topos.sum %14 : !t -> !t
  %best = topos.argmax_along %6 axis 1 : !t -> tensor<*xi32>
  %hot = topos.one_hot %s : !topos.selection<?x?> -> tensor<?x?xf64>
  %noise = topos.random %key shape [2, 2] : tensor<2xi32> -> !t
  %less = topos.compare lt %noise, %noise : !t, !t -> tensor<*xi1>
  return %sum, %best, %hot, %less : !t, tensor<*xi32>, tensor<?x?xf64>, tensor<*xi1>
}

// -----

!t = tensor<*xf32>

// One copy per signature, and the generic original is gone.
// CHECK-DAG: func private @[[LONG:.*]](%arg0: tensor<3xf32>) -> tensor<3xf32>
// CHECK-DAG: func private @[[SHORT:.*]](%arg0: tensor<2xf32>) -> tensor<2xf32>
// CHECK-NOT: func private
func.func private @twice_negated(%x: !t) -> !t {
  %0 = topos.neg %x : !t
  %1 = topos.neg %0 : !t
  return %1 : !t
}

// CHECK: @calls({{.*}}) -> (tensor<2xf32>, tensor<3xf32>)
// CHECK-NEXT: call @[[SHORT]](%arg0)
// CHECK-NEXT: call @[[SHORT]](%0) {topos.checkpoint}
// CHECK-NEXT: call @[[LONG]](%arg1)
func.func @calls(%a: tensor<2xf32>, %b: tensor<3xf32>) -> (!t, !t) {
  %x = tensor.cast %a : tensor<2xf32> to !t
  %y = tensor.cast %b : tensor<3xf32> to !t
  %0 = call @twice_negated(%x) : (!t) -> !t
  %1 = call @twice_negated(%0) {topos.checkpoint} : (!t) -> !t
  %2 = call @twice_negated(%y) : (!t) -> !t
  return %1, %2 : !t, !t
}

// -----

!t = tensor<?xf32>

// CHECK: func private @[[F:.*]](%arg0: tensor<3xf32>) -> tensor<f32>
// CHECK-SAME: topos.custom_vjp = @[[RULE:.*]]}
func.func private @f(%x: !t) -> tensor<f32> attributes {topos.custom_vjp = @rule} {
  %0 = topos.sum %x : !t -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK: func private @[[RULE]](%arg0: tensor<3xf32>, {{.*}}) -> tensor<3xf32>
func.func private @rule(%x: !t, %y: tensor<f32>, %seed: tensor<f32>) -> !t {
  return %x : !t
}

// CHECK: @requests({{.*}}) -> (tensor<3xf32>, tensor<f32>)
// CHECK-NEXT: topos.grad @[[F]]
// CHECK-NEXT: topos.jvp @[[F]]
func.func @requests(%x: tensor<3xf32>) -> (!t, tensor<*xf32>) {
  %y, %dx = topos.grad @f(%x) wrt [0] : (tensor<3xf32>) -> (tensor<f32>, !t)
  %z, %dz = topos.jvp @f(%x) wrt [0] tangents(%dx)
      : (tensor<3xf32>, !t) -> (tensor<f32>, tensor<*xf32>)
  return %dx, %dz : !t, tensor<*xf32>
}

// -----

!t = tensor<?xf32>

// CHECK-LABEL: @regions
// CHECK-SAME: -> tensor<3xf32>
// CHECK-NOT: tensor.cast
func.func @regions(%a: tensor<3xf32>, %n: index, %go: i1) -> !t {
  %x = tensor.cast %a : tensor<3xf32> to !t
  %0 = scf.for %i = %n to %n step %n iter_args(%held = %x) -> !t {
    %next = scf.if %go -> !t {
      %negated = topos.neg %held : !t
      scf.yield %negated : !t
    } else {
      scf.yield %x : !t
    }
    scf.yield %next : !t
  }
  %1 = scf.while (%held = %0) : (!t) -> !t {
    scf.condition(%go) %held : !t
  } do {
  ^body(%held: !t):
    %next = topos.add %held, %x : !t
    scf.yield %next : !t
  }
  return %1 : !t
}

// -----

!m = tensor<?x?xf32>

// CHECK-LABEL: @upstream
// CHECK-SAME: -> (tensor<3x2xf32>, tensor<4x3xf32>, tensor<2x3xf32>)
// CHECK-NOT: tensor.cast
func.func @upstream(%a: tensor<2x3xf32>, %zero: f32) -> (!m, !m, !m) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = tensor.cast %a : tensor<2x3xf32> to !m
  %rows = tensor.dim %x, %c0 : !m
  %columns = tensor.dim %x, %c1 : !m
  %empty = tensor.empty(%columns, %rows) : !m
  %0 = linalg.transpose ins(%x : !m) outs(%empty : !m) permutation = [1, 0]
  %1 = math.exp %0 : !m
  %flat = tensor.collapse_shape %1 [[0, 1]] : !m into tensor<?xf32>
  %2 = tensor.expand_shape %flat [[0, 1]] output_shape [%columns, %rows] : tensor<?xf32> into !m
  %less = arith.subi %rows, %c1 : index
  // CHECK: tensor.extract_slice {{.*}} to tensor<1x3xf32>
  %top = tensor.extract_slice %x[0, 0] [%less, %columns] [1, 1] : !m to !m
  %padded = tensor.pad %top low[%c1, 0] high[0, 0] {
  ^element(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !m to !m
  %3 = tensor.concat dim(0) %padded, %x : (!m, !m) -> !m
  %zeros = tensor.splat %zero[%rows, %columns] : !m
  %4 = tensor.insert_slice %top into %zeros[1, 0] [%less, %columns] [1, 1] : !m into !m
  return %2, %3, %4 : !m, !m, !m
}
