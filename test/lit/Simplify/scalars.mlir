// RUN: topos-opt %s --topos-simplify | FileCheck %s

// CHECK-LABEL: @flags
// CHECK: arith.mulf %arg0, %{{.+}} : f32
// CHECK: arith.addi %arg1, %arg1 : i32
// CHECK: arith.shrui %{{.+}}, %arg1 : i32
// CHECK-NOT: {{fastmath|overflow|exact}}
func.func @flags(%x: f32, %n: i32) -> (f32, i32) {
  %zero = arith.constant 0.0 : f32
  %0 = arith.mulf %x, %zero fastmath<fast> : f32
  %1 = arith.addi %n, %n overflow<nsw, nuw> : i32
  %2 = arith.shrui %1, %n exact : i32
  return %0, %2 : f32, i32
}

// CHECK-LABEL: @casts_that_lose_nothing
// CHECK-NEXT: return %arg0, %arg0, %arg1, %arg1, %arg2, %arg1
func.func @casts_that_lose_nothing(%x: bf16, %n: i8, %i: index)
    -> (bf16, bf16, i8, i8, index, i8) {
  %wide = arith.extf %x : bf16 to f32
  %0 = arith.truncf %wide : f32 to bf16
  %bits = arith.bitcast %x : bf16 to i16
  %1 = arith.bitcast %bits : i16 to bf16
  %signed = arith.extsi %n : i8 to i32
  %2 = arith.trunci %signed : i32 to i8
  %unsigned = arith.extui %n : i8 to i32
  %3 = arith.trunci %unsigned : i32 to i8
  %word = arith.index_cast %i : index to i64
  %4 = arith.index_cast %word : i64 to index
  %index = arith.index_castui %n : i8 to index
  %5 = arith.index_castui %index : index to i8
  return %0, %1, %2, %3, %4, %5 : bf16, bf16, i8, i8, index, i8
}

// CHECK-LABEL: @casts_that_lose
// CHECK-COUNT-2: arith.index_cast
// CHECK: arith.truncf
// CHECK: arith.extf
func.func @casts_that_lose(%i: index, %x: f32) -> (index, f32) {
  %half = arith.index_cast %i : index to i32
  %0 = arith.index_cast %half : i32 to index
  %narrow = arith.truncf %x fastmath<contract> : f32 to f16
  %1 = arith.extf %narrow fastmath<contract> : f16 to f32
  return %0, %1 : index, f32
}

// CHECK-LABEL: @poison
// CHECK-NEXT: arith.constant 0 : index
func.func @poison() -> index {
  %0 = ub.poison : index
  return %0 : index
}

// RUN: topos-opt %s --topos-simplify=dialects=topos | FileCheck %s --check-prefix=TRUSTED
// CHECK-LABEL: @unlisted
// CHECK-COUNT-2: topos.neg
// TRUSTED-LABEL: @unlisted
// TRUSTED-NEXT: return %arg0
func.func @unlisted(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = topos.neg %x : tensor<2xf32>
  %1 = topos.neg %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @promises
// CHECK-NEXT: memref.load %arg0[%arg2] : memref<4xf32>
func.func @promises(%a: memref<4xf32>, %b: memref<4xf32>, %i: index) -> f32 {
  %aligned = memref.assume_alignment %a, 64 : memref<4xf32>
  %apart:2 = memref.distinct_objects %aligned, %b : memref<4xf32>, memref<4xf32>
  %0 = memref.load %apart#0[%i] {alignment = 64} : memref<4xf32>
  return %0 : f32
}
