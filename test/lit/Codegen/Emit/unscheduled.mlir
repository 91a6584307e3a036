// RUN: topos-opt %s --topos-group --topos-assign-buffers --topos-emit-kernels --verify-diagnostics

func.func @unscheduled(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{has no schedule; run --topos-schedule first}}
  %0 = topos_kernel.nest [64] {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}
