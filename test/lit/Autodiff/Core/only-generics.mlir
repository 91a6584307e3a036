// The named ops change from one version of MLIR to the next. So sums, zeros and conversions are
// generics, which the producer of the input can read.

// RUN: topos-opt %s --topos-autodiff='func=f mode=vjp' -o %t.vjp
// RUN: topos-opt %s --topos-autodiff='func=f mode=jvp' -o %t.jvp
// RUN: topos-opt %t.vjp --topos-autodiff='func=f_vjp mode=vjp' -o %t.second
// RUN: cat %t.vjp %t.jvp %t.second | sed -E 's/linalg\.(generic|index|yield)//' | not grep linalg

// A generic that only fills is run again, and is no residual.
// RUN: topos-opt %s --topos-autodiff='func=scaled mode=split' | FileCheck %s
// CHECK: func.func @scaled_backward(%arg0: tensor<4xf16>) ->

#each = affine_map<(i) -> (i)>
#first = affine_map<(i) -> (0)>

func.func @f(%x: tensor<4xf16>, %unused: tensor<?xf32>, %n: index) -> (tensor<4xf16>, tensor<4xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%h = %x) -> tensor<4xf16> {
    %next = linalg.generic {indexing_maps = [#each, #first, #each], iterator_types = ["parallel"]}
        ins(%h, %x : tensor<4xf16>, tensor<4xf16>) outs(%h : tensor<4xf16>) {
    ^bb0(%a: f16, %b: f16, %out: f16):
      %p = arith.mulf %a, %b : f16
      linalg.yield %p : f16
    } -> tensor<4xf16>
    scf.yield %next : tensor<4xf16>
  }
  return %y, %x : tensor<4xf16>, tensor<4xf16>
}

func.func @scaled(%x: tensor<4xf16>) -> tensor<4xf16> {
  %two = arith.constant 2.0 : f16
  %empty = tensor.empty() : tensor<4xf16>
  %twos = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]}
      outs(%empty : tensor<4xf16>) {
  ^bb0(%out: f16):
    linalg.yield %two : f16
  } -> tensor<4xf16>
  %y = arith.mulf %x, %twos : tensor<4xf16>
  return %y : tensor<4xf16>
}
