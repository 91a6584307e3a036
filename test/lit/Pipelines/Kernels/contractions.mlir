// RUN: topos-opt %s --topos-to-affine='target=x86_64 cpu=x86-64-v4' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST -DLANES=16
// RUN: topos-opt %s --topos-to-affine='target=x86_64 cpu=haswell' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST -DLANES=8
// RUN: topos-opt %s --topos-to-affine='target=aarch64' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST -DLANES=4
// RUN: topos-opt %s --topos-to-affine='target=x86_64 cpu=haswell numerics=exact' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT -DLANES=8 --implicit-check-not=math.fma

// Equal products share a kernel, which is long enough for several tasks.
// CHECK-LABEL: func.func @twice
// CHECK: topos_kernel.call @[[PLAIN:kernel.[0-9]+]] tasks {{[248]|[1-9][0-9]}}(
// CHECK: topos_kernel.call @[[PLAIN]] tasks
func.func @twice(%a: tensor<192x192xf32>, %b: tensor<192x192xf32>) -> tensor<192x192xf32> {
  %0 = topos.matmul %a, %b : tensor<192x192xf32>, tensor<192x192xf32> -> tensor<192x192xf32>
  %1 = topos.matmul %0, %b : tensor<192x192xf32>, tensor<192x192xf32> -> tensor<192x192xf32>
  return %1 : tensor<192x192xf32>
}

// CHECK-LABEL: func.func @transposed
// CHECK: topos_kernel.call @[[TRANSPOSED:kernel.[0-9]+]] tasks 1(
func.func @transposed(%a: tensor<16x32xf32>, %b: tensor<31x32xf32>) -> tensor<16x31xf32> {
  %t = topos.permute %b order [1, 0] : tensor<31x32xf32> -> tensor<32x31xf32>
  %0 = topos.matmul %a, %t : tensor<16x32xf32>, tensor<32x31xf32> -> tensor<16x31xf32>
  return %0 : tensor<16x31xf32>
}

// CHECK-LABEL: func.func @narrow_operands
// CHECK: topos_kernel.call @[[NARROW:kernel.[0-9]+]]
// CHECK-NOT: topos_kernel.call
func.func @narrow_operands(%a: tensor<64x64xbf16>) -> tensor<64x64xbf16> {
  %0 = topos.matmul %a, %a : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xbf16>
  return %0 : tensor<64x64xbf16>
}

// The accumulators are carried in registers, each one register wide.
// CHECK: func.func private @[[PLAIN]](
// CHECK: affine.for {{.*}} = 0 to 192 iter_args({{.*}}) -> (vector<[[LANES]]xf32>, vector<[[LANES]]xf32>,
// FAST: math.fma {{.*}} : vector<[[LANES]]xf32>
// EXACT: arith.mulf {{.*}} : vector<[[LANES]]xf32>
// EXACT-NEXT: arith.addf

// B is packed by shuffles, and the last columns are stored under a constant mask, or in pieces.
// CHECK: func.func private @[[TRANSPOSED]](
// CHECK-NOT: vector.gather
// CHECK: vector.shuffle
// CHECK-NOT: vector.gather
// CHECK: {{vector.maskedstore|memref.store}}

// CHECK: func.func private @[[NARROW]](
// CHECK: iter_args({{.*}}) -> (vector<[[LANES]]xf32>,
// CHECK: arith.truncf {{.*}} to vector<[[LANES]]xbf16>
