// DEFINE: %{opt} = topos-opt %s --topos-infer-shapes -o %t
// RUN: %{opt} --stats 2>&1 | FileCheck %s --check-prefix=STATS
// RUN: %if asserts %{ %{opt} --debug-only=topos-infer-shapes 2>&1 | FileCheck %s %}

// STATS-DAG: 1 topos-infer-shapes - Functions copied for a call's shapes
// STATS-DAG: 1 topos-infer-shapes - Ops that fail if they are reached

// CHECK: @maybe_reshape is copied for (tensor<3xf32>, i1)
// CHECK: .mlir:[[#@LINE+1]]:34: tensor<?xf32> becomes tensor<3xf32>
func.func private @maybe_reshape(%x: tensor<?xf32>, %fits: i1) {
  scf.if %fits {
    // CHECK: .mlir:[[#@LINE+1]]:10: {{.*}}, which is left to a run-time check
    %y = topos.reshape %x shape [2, 2] : tensor<?xf32> -> tensor<2x2xf32>
  }
  return
}

func.func @main(%x: tensor<3xf32>, %fits: i1) {
  %any = tensor.cast %x : tensor<3xf32> to tensor<?xf32>
  call @maybe_reshape(%any, %fits) : (tensor<?xf32>, i1) -> ()
  return
}
