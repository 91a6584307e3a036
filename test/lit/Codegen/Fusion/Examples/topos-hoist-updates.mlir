// The step that replaces `%w` moves up to its gradient, which is then dead before the last nest.

// RUN: topos-opt %s --topos-hoist-updates | FileCheck %s

!row = tensor<8xf32>
func.func @example(%w: !row, %x: !row) -> (!row {topos.in_place = 0 : i64}, !row) {
  %empty = tensor.empty() : !row
  %gradient = topos_kernel.nest [8] {
    %a = topos_kernel.load %w[1] : !row
    %b = math.cos %a : f32
    %stored = topos_kernel.store %b, %empty[1] : !row
    topos_kernel.yield %stored : !row
  } : !row
  %other = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : !row
    %b = math.exp %a : f32
    %stored = topos_kernel.store %b, %empty[1] : !row
    topos_kernel.yield %stored : !row
  } : !row
  %next = topos_kernel.nest [8] {
    %a = topos_kernel.load %w[1] : !row
    %b = topos_kernel.load %gradient[1] : !row
    %c = arith.subf %a, %b : f32
    %stored = topos_kernel.store %c, %empty[1] : !row
    topos_kernel.yield %stored : !row
  } : !row
  return %next, %other : !row, !row
}

// CHECK: math.cos
// CHECK: arith.subf
// CHECK: math.exp
