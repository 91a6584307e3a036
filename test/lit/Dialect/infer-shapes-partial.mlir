// RUN: topos-opt %s --split-input-file --verify-diagnostics --topos-infer-shapes | FileCheck %s

!m = tensor<?x?xf32>

// CHECK-LABEL: @growing_carry
// CHECK-SAME: -> tensor<?x3xf32>
// CHECK: topos.concat {{.*}} : tensor<?x3xf32>, tensor<2x3xf32> -> tensor<?x3xf32>
func.func @growing_carry(%a: tensor<2x3xf32>, %n: index) -> !m {
  %x = tensor.cast %a : tensor<2x3xf32> to !m
  %0 = scf.for %i = %n to %n step %n iter_args(%held = %x) -> !m {
    %next = topos.concat %held, %x axis 0 : !m, !m -> !m
    scf.yield %next : !m
  }
  return %0 : !m
}

// CHECK-LABEL: @branches_disagree
// CHECK-SAME: -> tensor<2x?xf32>
func.func @branches_disagree(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>, %first: i1) -> !m {
  %x = tensor.cast %a : tensor<2x3xf32> to !m
  %y = tensor.cast %b : tensor<2x4xf32> to !m
  %0 = scf.if %first -> !m {
    scf.yield %x : !m
  } else {
    scf.yield %y : !m
  }
  return %0 : !m
}

func.func private @external(!m) -> !m

// CHECK-LABEL: @declaration_keeps_its_types
// CHECK-NEXT: topos.neg %arg0 : tensor<2x3xf32>
// CHECK-NEXT: %[[CAST:.*]] = tensor.cast
// CHECK-NEXT: call @external(%[[CAST]])
func.func @declaration_keeps_its_types(%a: tensor<2x3xf32>) -> !m {
  %0 = topos.neg %a : (tensor<2x3xf32>) -> !m
  %1 = call @external(%0) : (!m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @recursion_stays_generic
// CHECK: call @recursion_stays_generic({{.*}}) : (tensor<?x?xf32>) -> tensor<?x?xf32>
func.func @recursion_stays_generic(%x: !m) -> !m {
  %0 = topos.pad %x axis 0 start 0 full_extent 9 : !m -> !m
  %1 = call @recursion_stays_generic(%0) : (!m) -> !m
  return %0 : !m
}

// -----

func.func private @square(%x: tensor<*xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{inner extents differ: 'tensor<2x3xf32>' and 'tensor<2x3xf32>'}}
  %0 = topos.matmul %x, %x : tensor<*xf32>, tensor<*xf32> -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

func.func @error_in_a_callee(%a: tensor<2x3xf32>) {
  %x = tensor.cast %a : tensor<2x3xf32> to tensor<*xf32>
  // expected-note @+1 {{called with 'tensor<2x3xf32>'}}
  %0 = call @square(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @wrong_cast(%a: tensor<2xf32>) -> tensor<3xf32> {
  %x = topos.neg %a : (tensor<2xf32>) -> tensor<?xf32>
  // expected-error @+1 {{a value declared as 'tensor<3xf32>' turns out to be 'tensor<2xf32>'}}
  %0 = tensor.cast %x : tensor<?xf32> to tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

func.func @upstream_mismatch(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<?xf32> {
  %x = tensor.cast %a : tensor<2xf32> to tensor<?xf32>
  %y = tensor.cast %b : tensor<3xf32> to tensor<?xf32>
  // expected-error @+1 {{operand 1 is 'tensor<3xf32>', but should be 'tensor<2xf32>'}}
  %0 = arith.addf %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}
