// The instructions that a product of bf16 ends in, for CPUs that this one need not be.

// RUN: topos-compile %s --entry=product --target=x86_64-linux-gnu --cpu=znver4 -o %t.o
// RUN: llvm-objdump -d %t.o | FileCheck %s --check-prefix=X86 --implicit-check-not=vfmadd
// RUN: topos-compile %s --entry=product --target=x86_64-linux-gnu --cpu=sapphirerapids -o %t.o
// RUN: llvm-objdump -d %t.o | FileCheck %s --check-prefix=AMX --implicit-check-not=vdpbf16ps
// RUN: topos-compile %s --entry=odd --target=x86_64-linux-gnu --cpu=sapphirerapids -o %t.o
// RUN: llvm-objdump -d %t.o | FileCheck %s --check-prefix=X86 --implicit-check-not=tmm
// RUN: topos-opt %s --topos-to-llvm='target=aarch64 cpu=neoverse-v1' \
// RUN:   | mlir-translate --mlir-to-llvmir | llc -mtriple=aarch64 -mcpu=neoverse-v1 \
// RUN:   | FileCheck %s --check-prefix=ARM --implicit-check-not=fmla

// The instructions flush subnormals, so `exact` does without them, as other CPUs must.
// RUN: topos-opt %s --topos-to-schedule='target=x86_64 cpu=znver4 numerics=exact' \
// RUN:   | FileCheck %s --check-prefix=PLAIN --implicit-check-not=topos_kernel.dot
// RUN: topos-opt %s --topos-to-schedule='target=x86_64 cpu=skylake-avx512' \
// RUN:   | FileCheck %s --check-prefix=PLAIN --implicit-check-not=topos_kernel.dot

// RUN: topos-opt %s --topos-to-schedule='target=x86_64-linux-gnu cpu=sapphirerapids' \
// RUN:   | not topos-opt --topos-schedule='target=x86_64 cpu=znver4' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REFUSED

// REFUSED: has a schedule that only a CPU with AMX allows
// AMX: ldtilecfg
// AMX-COUNT-4: tdpbf16ps
// AMX: tilerelease
// X86-COUNT-16: vdpbf16ps {{.*}}%zmm
// ARM-COUNT-16: bfmmla v{{[0-9]+}}.4s, v{{[0-9]+}}.8h
// ARM-COUNT-16: bfdot v{{[0-9]+}}.4s, v{{[0-9]+}}.8h
// PLAIN: arith.mulf
func.func @product(%x: tensor<96x256xbf16>, %w: tensor<256x128xbf16>) -> tensor<96x128xbf16> {
  %y = topos.matmul %x, %w : tensor<96x256xbf16>, tensor<256x128xbf16> -> tensor<96x128xbf16>
  return %y : tensor<96x128xbf16>
}

// An odd number of pairs makes no squares and no matrices.
func.func @odd(%x: tensor<96x254xbf16>, %w: tensor<254x128xbf16>) -> tensor<96x128xbf16> {
  %y = topos.matmul %x, %w : tensor<96x254xbf16>, tensor<254x128xbf16> -> tensor<96x128xbf16>
  return %y : tensor<96x128xbf16>
}
