// With AVX2, LLVM read the last lane of the tangent's transfer, which is masked
// off, and took it for the padding.

// RUN: topos-run %s --input=1xf64=2 --input=index=0 --input=f64=-2 | FileCheck %s
// CHECK: 3xf64={{-?0,-?0,-?0$}}

func.func private @f(%x: tensor<1xf64>, %at: index, %w: f64) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1.0 : f64
  %four = arith.constant dense<[true, true, true, true, false]> : vector<5xi1>
  %sine = math.sin %x : tensor<1xf64>
  %row = vector.transfer_read %sine[%at], %pad, %four
      {in_bounds = [true, false], permutation_map = affine_map<(i) -> (0, i)>}
      : tensor<1xf64>, vector<1x5xf64>
  %filled = tensor.splat %w : tensor<5x1x3xf64>
  %weights = vector.transfer_read %filled[%c0, %c0, %c0], %pad
      : tensor<5x1x3xf64>, vector<5x1x3xf64>
  %start = arith.constant dense<-9.0> : vector<3xf64>
  %y = vector.contract {
      indexing_maps = [affine_map<(i, j, k) -> (j, i)>, affine_map<(i, j, k) -> (i, j, k)>,
                       affine_map<(i, j, k) -> (k)>],
      iterator_types = ["reduction", "reduction", "parallel"], kind = #vector.kind<maxnumf>}
      %row, %weights, %start : vector<1x5xf64>, vector<5x1x3xf64> into vector<3xf64>
  %empty = tensor.empty() : tensor<3xf64>
  %r = vector.transfer_write %y, %empty[%c0] : vector<3xf64>, tensor<3xf64>
  return %r : tensor<3xf64>
}

func.func @main(%x: tensor<1xf64>, %at: index, %w: f64) -> tensor<3xf64> {
  %again = tensor.splat %w : tensor<1xf64>
  %before = func.call @f(%again, %at, %w) : (tensor<1xf64>, index, f64) -> tensor<3xf64>
  %first = tensor.extract_slice %before[0] [1] [1] : tensor<3xf64> to tensor<1xf64>
  // The two transfers share their mask, across this loop.
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = scf.for %i = %c0 to %at step %c1 iter_args(%u = %first) -> tensor<1xf64> {
    %next = math.sin %u : tensor<1xf64>
    scf.yield %next : tensor<1xf64>
  }
  %y, %dy = topos.jvp @f(%x, %at, %w) wrt [0] tangents(%t)
      : (tensor<1xf64>, index, f64, tensor<1xf64>) -> (tensor<3xf64>, tensor<3xf64>)
  return %dy : tensor<3xf64>
}
