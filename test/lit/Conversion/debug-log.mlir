// DEFINE: %{opt} = topos-opt %s --convert-topos-to-linalg -o %t
// RUN: %{opt} --stats 2>&1 | FileCheck %s --check-prefix=STATS
// RUN: %if asserts %{ %{opt} --debug-only=convert-topos-to-linalg 2>&1 | FileCheck %s %}

// STATS: 1 convert-topos-to-linalg - Topos ops lowered
func.func @f(%x: tensor<2xui8>) -> tensor<2xf32> {
  // CHECK: [convert-topos-to-linalg {{.*}} 'func.func' is rewritten by
  // CHECK: .mlir:[[#@LINE+1]]:8: 'topos.convert' is rewritten by its lowering
  %y = topos.convert %x : tensor<2xui8> -> tensor<2xf32>
  return %y : tensor<2xf32>
}
