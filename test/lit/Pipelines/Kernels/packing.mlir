// RUN: topos-opt %s --split-input-file --topos-to-affine='target=x86_64 cpu=haswell' \
// RUN:   | FileCheck %s

// Steps of A that lie a page apart are copied side by side, and broadcast from there.
// CHECK-LABEL: func.func @conflicting_rows
// CHECK: func.func private @kernel.0(%{{.+}}: index, %{{.+}}: memref<?xi8>, %[[A:.+]]: memref<65536xf32>, %{{.+}}: memref<16384xf32>,
// CHECK: %[[ROWS:.+]] = vector.load %[[A]][{{.*}} vector<8xf32>
// CHECK: vector.store %[[ROWS]], %[[BAND:view[_0-9]*]][
// CHECK: iter_args
// CHECK-NOT: load %[[A]][
// CHECK: memref.load %[[BAND]][
// CHECK-NOT: load %[[A]][
func.func @conflicting_rows(%a: tensor<64x1024xf32>, %b: tensor<64x256xf32>)
    -> tensor<1024x256xf32> {
  %t = topos.permute %a order [1, 0] : tensor<64x1024xf32> -> tensor<1024x64xf32>
  %0 = topos.matmul %t, %b : tensor<1024x64xf32>, tensor<64x256xf32> -> tensor<1024x256xf32>
  return %0 : tensor<1024x256xf32>
}

// -----

// At any other stride, A is read where it lies.
// CHECK-LABEL: func.func @scattered_rows
// CHECK: func.func private @kernel.0(%{{.+}}: index, %{{.+}}: memref<?xi8>, %[[A:.+]]: memref<64000xf32>, %{{.+}}: memref<16384xf32>,
// CHECK-NOT: load %[[A]][
// CHECK: iter_args
// CHECK: memref.load %[[A]][
func.func @scattered_rows(%a: tensor<64x1000xf32>, %b: tensor<64x256xf32>)
    -> tensor<1000x256xf32> {
  %t = topos.permute %a order [1, 0] : tensor<64x1000xf32> -> tensor<1000x64xf32>
  %0 = topos.matmul %t, %b : tensor<1000x64xf32>, tensor<64x256xf32> -> tensor<1000x256xf32>
  return %0 : tensor<1000x256xf32>
}

// -----

// A narrow A is widened by the vector as it is packed, and never in the inner loop.
// CHECK-LABEL: func.func @widened_once
// CHECK-NOT: arith.extf {{.*}} : bf16 to f32
// CHECK: math.fma
// CHECK-NOT: arith.extf {{.*}} : bf16 to f32
func.func @widened_once(%a: tensor<96x96xbf16>) -> tensor<96x96xbf16> {
  %0 = topos.matmul %a, %a : tensor<96x96xbf16>, tensor<96x96xbf16> -> tensor<96x96xbf16>
  return %0 : tensor<96x96xbf16>
}
