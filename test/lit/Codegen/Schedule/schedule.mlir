// RUN: topos-opt %s --topos-schedule='target=x86_64 cpu=x86-64-v3 cores=2' | topos-opt \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST -DLANES=8
// RUN: topos-opt %s --topos-schedule='target=aarch64 cores=2' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST -DLANES=4
// RUN: topos-opt %s --topos-schedule='target=x86_64 cpu=x86-64-v3 cores=2 numerics=exact' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT -DLANES=8 --implicit-check-not=fma

// CHECK-LABEL: @short_map
// CHECK: tile<loop = 0, width = [[LANES]]> tasks<> {
func.func @short_map(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  %0 = topos_kernel.nest [64] {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: @long_map
// CHECK: tasks<loops = [0], sizes = [16384]>
func.func @long_map(%in: tensor<1048576xf32>, %out: tensor<1048576xf32>) -> tensor<1048576xf32> {
  %0 = topos_kernel.nest [1048576] {
    %x = topos_kernel.load %in[1] : tensor<1048576xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<1048576xf32>
    topos_kernel.yield %stored : tensor<1048576xf32>
  } : tensor<1048576xf32>
  return %0 : tensor<1048576xf32>
}

// CHECK-LABEL: @transposition
// CHECK: tile<loop = 1, width = [[LANES]], vectors = {{.*}}, row_loop = 0, rows = 32>
// CHECK-NEXT: topos_kernel.load %arg0[1, 32] transposed
func.func @transposition(%in: tensor<1024xf32>, %out: tensor<1024xf32>) -> tensor<1024xf32> {
  %0 = topos_kernel.nest [32, 32] {
    %x = topos_kernel.load %in[1, 32] : tensor<1024xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[32, 1] : tensor<1024xf32>
    topos_kernel.yield %stored : tensor<1024xf32>
  } : tensor<1024xf32>
  return %0 : tensor<1024xf32>
}

// The zeros in unused lanes would trap.
// CHECK-LABEL: @integer_division
// CHECK: tile<> tasks<>
func.func @integer_division(%in: tensor<9xi32>, %out: tensor<9xi32>) -> tensor<9xi32> {
  %0 = topos_kernel.nest [9] {
    %x = topos_kernel.load %in[1] : tensor<9xi32>
    %y = arith.divsi %x, %x : i32
    %stored = topos_kernel.store %y, %out[1] : tensor<9xi32>
    topos_kernel.yield %stored : tensor<9xi32>
  } : tensor<9xi32>
  return %0 : tensor<9xi32>
}

// Vectors along a sum change its order.
// CHECK-LABEL: @row_sums
// FAST: tile<loop = 1, width = [[LANES]], vectors = 4, row_loop = 0
// EXACT-NOT: tile<loop = 1
func.func @row_sums(%in: tensor<4096xf32>, %out: tensor<16xf32>) -> tensor<16xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [16, 256] ordered 1 {
    %x = topos_kernel.load %in[256, 1] : tensor<4096xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %x : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %out[1, 0] : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %0 : tensor<16xf32>
}

// CHECK-LABEL: @product
// CHECK: tile<loop = 1, width = [[LANES]], vectors = {{[2-9]}}, row_loop = 0, rows = {{[2-9]}}>
// CHECK-SAME: tasks<loops =
// FAST-SAME: fma = true
// CHECK-SAME: packs_b = true
func.func @product(%a: tensor<65536xf32>, %b: tensor<65536xf32>, %c: tensor<65536xf32>)
    -> tensor<65536xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [256, 256, 256] ordered 1 {
    %x = topos_kernel.load %a[256, 0, 1] : tensor<65536xf32>
    %y = topos_kernel.load %b[0, 1, 256] : tensor<65536xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[256, 1, 0] : tensor<65536xf32>
    topos_kernel.yield %stored : tensor<65536xf32>
  } : tensor<65536xf32>
  return %0 : tensor<65536xf32>
}

// CHECK-LABEL: @transposed_operand
// CHECK: packs_b = true, transposed_loop = 2
func.func @transposed_operand(%a: tensor<4096xf32>, %b: tensor<4096xf32>, %c: tensor<4096xf32>)
    -> tensor<4096xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [64, 64, 64] ordered 1 {
    %x = topos_kernel.load %a[64, 0, 1] : tensor<4096xf32>
    %y = topos_kernel.load %b[0, 64, 1] : tensor<4096xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[64, 1, 0] : tensor<4096xf32>
    topos_kernel.yield %stored : tensor<4096xf32>
  } : tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// A panel of the whole depth would not stay in cache.
// CHECK-LABEL: @deep_product
// CHECK: chunks<loops = [2], sizes =
func.func @deep_product(%a: tensor<1048576xf32>, %b: tensor<1048576xf32>, %c: tensor<4096xf32>)
    -> tensor<4096xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [64, 64, 16384] ordered 1 {
    %x = topos_kernel.load %a[16384, 0, 1] : tensor<1048576xf32>
    %y = topos_kernel.load %b[0, 1, 64] : tensor<1048576xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[64, 1, 0] : tensor<4096xf32>
    topos_kernel.yield %stored : tensor<4096xf32>
  } : tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// CHECK-LABEL: @large_result
// CHECK: topos_kernel.store {{.*}} prefetched
func.func @large_result(%a: tensor<16384xf32>, %b: tensor<16384xf32>, %c: tensor<1048576xf32>)
    -> tensor<1048576xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [1024, 1024, 16] ordered 1 {
    %x = topos_kernel.load %a[16, 0, 1] : tensor<16384xf32>
    %y = topos_kernel.load %b[0, 1, 1024] : tensor<16384xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[1024, 1, 0] : tensor<1048576xf32>
    topos_kernel.yield %stored : tensor<1048576xf32>
  } : tensor<1048576xf32>
  return %0 : tensor<1048576xf32>
}

// Packing ahead of a loop has chosen this tile.
// CHECK-LABEL: @keeps_a_tile
// CHECK: tile<loop = 1, width = 2, vectors = 5, row_loop = 0, rows = 3> tasks<
func.func @keeps_a_tile(%a: tensor<4096xf32>, %b: tensor<3840xf32>, %c: tensor<3840xf32>)
    -> tensor<3840xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [64, 60, 64] ordered 1
      tile<loop = 1, width = 2, vectors = 5, row_loop = 0, rows = 3> {
    %x = topos_kernel.load %a[64, 0, 1] : tensor<4096xf32>
    %y = topos_kernel.load %b[0, 1, 60] : tensor<3840xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[60, 1, 0] : tensor<3840xf32>
    topos_kernel.yield %stored : tensor<3840xf32>
  } : tensor<3840xf32>
  return %0 : tensor<3840xf32>
}

// CHECK-LABEL: @keeps_a_schedule
// CHECK: tile<> tasks<loops = [0], sizes = [5]>
func.func @keeps_a_schedule(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  %0 = topos_kernel.nest [64] tile<> tasks<loops = [0], sizes = [5]> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// The next step may pick the same row, so each step takes a whole one.
// CHECK-LABEL: @picked_rows
// CHECK: chunks<loops = [1, 2], sizes = [1, 1]>
func.func @picked_rows(%rows: tensor<120xi32>, %terms: tensor<6720xf32>, %table: tensor<336xf32>)
    -> tensor<336xf32> {
  %width = arith.constant 56 : index
  %0 = topos_kernel.nest [56, 30, 4] ordered 2 {
    %picked = topos_kernel.load %rows[0, 4, 1] : tensor<120xi32>
    %row = arith.index_cast %picked : i32 to index
    %offset = arith.muli %row, %width : index
    %term = topos_kernel.load %terms[1, 224, 56] : tensor<6720xf32>
    %old = topos_kernel.reload 0 : f32
    %new = arith.addf %old, %term : f32
    %stored = topos_kernel.store %new, %table[1, 0, 0] at %offset : tensor<336xf32>
    topos_kernel.yield %stored : tensor<336xf32>
  } : tensor<336xf32>
  return %0 : tensor<336xf32>
}
