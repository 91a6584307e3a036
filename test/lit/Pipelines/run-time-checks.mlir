// Data that would make an upstream op undefined is an error at that op. Each function also runs
// once on the last data that is valid.

// DEFINE: %{run} = topos-run %s --numerics=exact --check --input=6xi32=1,2,3,4,5,6
// DEFINE: %{fail} = not topos-run %s --input=6xi32=1,2,3,4,5,6
// DEFINE: %{check} = 2>&1 | FileCheck %s --check-prefix

// RUN: %{run} --entry=element --input=index=5 %{check}=ELEMENT
// RUN: %{fail} --entry=element --input=index=6 %{check}=PAST
// RUN: %{fail} --entry=element --input=index=-1 %{check}=BEFORE
// ELEMENT: i32=6
func.func @element(%x: tensor<6xi32>, %i: index) -> i32 {
  // PAST: run-time-checks.mlir:[[@LINE+2]]:8: 'tensor.extract' op index 6 is outside axis 0
  // BEFORE: 'tensor.extract' op index -1 is outside axis 0
  %0 = tensor.extract %x[%i] : tensor<6xi32>
  return %0 : i32
}

// RUN: %{fail} --entry=unused %{check}=UNUSED
// UNUSED: 'tensor.insert' op index 9 is outside axis 0
func.func @unused(%x: tensor<6xi32>) {
  %c9 = arith.constant 9 : index
  %zero = arith.constant 0 : i32
  %0 = tensor.insert %zero into %x[%c9] : tensor<6xi32>
  return
}

// RUN: %{run} --entry=slice --input=index=4 --input=index=3 --input=index=-2 %{check}=SLICE
// RUN: %{run} --entry=slice --input=index=99 --input=index=0 --input=index=1 %{check}=EMPTY
// RUN: %{fail} --entry=slice --input=index=3 --input=index=3 --input=index=-2 %{check}=LAST
// RUN: %{fail} --entry=slice --input=index=0 --input=index=-1 --input=index=1 %{check}=SIZE
// RUN: %{fail} --entry=slice --input=index=0 --input=index=5 --input=index=4611686018427387904 \
// RUN:   %{check}=WRAPS
// SLICE: 3xi32=5,3,1
// EMPTY: 0xi32=
// LAST: 'tensor.extract_slice' op index -1 is outside axis 0
// SIZE: 'tensor.extract_slice' op size -1 is negative
// WRAPS: 'tensor.extract_slice' op index {{[0-9]+}} is outside axis 0
func.func @slice(%x: tensor<6xi32>, %at: index, %size: index, %by: index) -> tensor<?xi32> {
  %0 = tensor.extract_slice %x[%at] [%size] [%by] : tensor<6xi32> to tensor<?xi32>
  return %0 : tensor<?xi32>
}

// RUN: %{run} --entry=repeat --input=index=0 %{check}=REPEAT
// REPEAT: 3xi32=7,2,2
func.func @repeat(%x: tensor<6xi32>, %by: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %seven = arith.constant 7 : i32
  %size = arith.addi %by, %c3 : index
  %twice = arith.addi %x, %x : tensor<6xi32>
  %0 = tensor.extract_slice %twice[0] [%size] [%by] : tensor<6xi32> to tensor<?xi32>
  %1 = tensor.insert %seven into %0[%c0] : tensor<?xi32>
  return %1 : tensor<?xi32>
}

// RUN: %{run} --entry=extents --input=index=6 %{check}=EXTENTS
// RUN: %{fail} --entry=extents --input=index=7 %{check}=UNEQUAL
// EXTENTS: 2x3xi32=2,3,4,5,6,7
// UNEQUAL: op extent 7 does not fit axis 0
func.func @extents(%x: tensor<?xi32>, %n: index) -> tensor<2x?xi32> {
  %one = arith.constant 1 : i32
  %c2 = arith.constant 2 : index
  %ones = tensor.splat %one[%n] : tensor<?xi32>
  %0 = arith.addi %x, %ones : tensor<?xi32>
  %half = arith.divui %n, %c2 : index
  %1 = tensor.expand_shape %0 [[0, 1]] output_shape [2, %half] : tensor<?xi32> into tensor<2x?xi32>
  return %1 : tensor<2x?xi32>
}

// The verifier looks at the first and the last iteration alone.
// RUN: %{fail} --entry=map %{check}=MAP
// MAP: 'linalg.generic' op index 6 is outside axis 0
func.func @map(%x: tensor<6xi32>) -> tensor<8xi32> {
  %empty = tensor.empty() : tensor<8xi32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod 7)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<6xi32>) outs(%empty : tensor<8xi32>) {
  ^bb0(%in: i32, %out: i32):
    linalg.yield %in : i32
  } -> tensor<8xi32>
  return %0 : tensor<8xi32>
}

// RUN: %{run} --entry=divide --input=6xi32=1,-1,2,2,2,2 %{check}=DIVIDE
// RUN: %{fail} --entry=divide --input=6xi32=1,1,1,0,1,1 %{check}=ZERO
// DIVIDE: 6xi32=1,-2,1,2,2,3
// ZERO: op divides by zero
func.func @divide(%x: tensor<6xi32>, %y: tensor<6xi32>) -> tensor<6xi32> {
  %0 = linalg.div ins(%x, %y : tensor<6xi32>, tensor<6xi32>) outs(%x : tensor<6xi32>)
      -> tensor<6xi32>
  return %0 : tensor<6xi32>
}

// RUN: %{run} --entry=remainder --input=i32=-2147483648 --input=i32=-1 %{check}=REMAINDER
// RUN: %{fail} --entry=quotient --input=i32=-2147483648 --input=i32=-1 %{check}=QUOTIENT
// REMAINDER: i32=0
// QUOTIENT: 'arith.divsi' op overflows in dividing -2147483648 by -1
func.func @remainder(%unused: tensor<6xi32>, %x: i32, %y: i32) -> i32 {
  %0 = arith.remsi %x, %y : i32
  return %0 : i32
}
func.func @quotient(%unused: tensor<6xi32>, %x: i32, %y: i32) -> i32 {
  %0 = arith.divsi %x, %y : i32
  return %0 : i32
}

// RUN: %{run} --entry=pieces --input=index=2 --input=index=6 %{check}=PIECES
// RUN: %{fail} --entry=pieces --input=index=0 --input=index=6 %{check}=STEP
// RUN: %{fail} --entry=pieces --input=index=5 --input=index=6 %{check}=PIECE
// PIECES: 6xi32=1,2,1,2,1,2
// STEP: 'scf.forall' op step 0 is not positive
// PIECE: 'tensor.parallel_insert_slice' op index 6 is outside axis 0
func.func @pieces(%x: tensor<6xi32>, %by: index, %to: index) -> tensor<6xi32> {
  %pair = tensor.extract_slice %x[0] [2] [1] : tensor<6xi32> to tensor<2xi32>
  %0 = scf.forall (%i) = (0) to (%to) step (%by) shared_outs(%out = %x) -> tensor<6xi32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %pair into %out[%i] [2] [1] : tensor<2xi32> into tensor<6xi32>
    }
  }
  return %0 : tensor<6xi32>
}

// RUN: %{run} --entry=buffer --input=index=4 --input=index=1 %{check}=BUFFER
// RUN: %{fail} --entry=buffer --input=index=5 --input=index=1 %{check}=VIEW
// RUN: %{fail} --entry=buffer --input=index=4 --input=index=2 %{check}=LOAD
// BUFFER: i32=6
// VIEW: 'memref.subview' op index 6 is outside axis 0
// LOAD: 'affine.load' op index 2 is outside axis 0
func.func @buffer(%x: tensor<6xi32>, %at: index, %i: index) -> i32 {
  %buffer = memref.alloca() : memref<6xi32>
  bufferization.materialize_in_destination %x in writable %buffer
      : (tensor<6xi32>, memref<6xi32>) -> ()
  %pair = memref.subview %buffer[%at] [2] [1]
      : memref<6xi32> to memref<2xi32, strided<[1], offset: ?>>
  %0 = affine.load %pair[symbol(%i)] : memref<2xi32, strided<[1], offset: ?>>
  return %0 : i32
}

// RUN: %{run} --entry=raw --input=index=2 %{check}=RAW
// RUN: %{fail} --entry=raw --input=index=3 %{check}=REACH
// RAW: i32=6
// REACH: 'memref.reinterpret_cast' op position 7 is outside the buffer
func.func @raw(%x: tensor<6xi32>, %by: index) -> i32 {
  %c2 = arith.constant 2 : index
  %buffer = bufferization.to_buffer %x : tensor<6xi32> to memref<6xi32>
  %view = memref.reinterpret_cast %buffer to offset: [1], sizes: [3], strides: [%by]
      : memref<6xi32> to memref<3xi32, strided<[?], offset: 1>>
  %0 = memref.load %view[%c2] : memref<3xi32, strided<[?], offset: 1>>
  return %0 : i32
}

// RUN: %{run} --entry=lanes --input=index=4 --input=index=1 %{check}=LANES
// RUN: %{fail} --entry=lanes --input=index=5 --input=index=1 %{check}=MASKED
// RUN: %{fail} --entry=lanes --input=index=4 --input=index=4 %{check}=LANE
// LANES: i32=6
// MASKED: 'vector.maskedload' op index 6 is outside axis 0
// LANE: 'vector.extract' op index 4 is outside axis 0
func.func @lanes(%x: tensor<6xi32>, %at: index, %lane: index) -> i32 {
  %buffer = bufferization.to_buffer %x : tensor<6xi32> to memref<6xi32>
  %mask = arith.constant dense<[true, true, false, false]> : vector<4xi1>
  %zeros = arith.constant dense<0> : vector<4xi32>
  %0 = vector.maskedload %buffer[%at], %mask, %zeros
      : memref<6xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %1 = vector.extract %0[%lane] : i32 from vector<4xi32>
  return %1 : i32
}

// The extent becomes a constant only after its check was made.
// RUN: %{fail} --entry=late %{check}=LATE
// LATE: 'tensor.extract' op index 4 is outside axis 0
func.func @late(%x: tensor<6xi32>) -> i32 {
  %c4 = arith.constant 4 : index
  %size = scf.execute_region -> index {
    %c2 = arith.constant 2 : index
    scf.yield %c2 : index
  }
  %head = tensor.extract_slice %x[0] [%size] [1] : tensor<6xi32> to tensor<?xi32>
  %square = tensor.concat dim(0) %head, %head : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %0 = tensor.extract %square[%c4] : tensor<?xi32>
  return %0 : i32
}

// A shape that does not fit is an error only where it is reached.
// RUN: %{run} --entry=guarded --input=i1=0 %{check}=GUARDED
// RUN: %{fail} --entry=guarded --input=i1=1 %{check}=REACHED
// GUARDED: 6xi32=2,4,6,8,10,12
func.func @guarded(%x: tensor<?xi32>, %long: i1) -> tensor<?xi32> {
  %0 = scf.if %long -> tensor<?xi32> {
    // REACHED: run-time-checks.mlir:[[@LINE+1]]:13: {{.*}}out-of-bounds
    %head = tensor.extract_slice %x[0] [8] [1] : tensor<?xi32> to tensor<8xi32>
    %any = tensor.cast %head : tensor<8xi32> to tensor<?xi32>
    scf.yield %any : tensor<?xi32>
  } else {
    scf.yield %x : tensor<?xi32>
  }
  %1 = topos.add %0, %0 : tensor<?xi32>
  return %1 : tensor<?xi32>
}

// The source is never stored, so no allocation finds that it is too large.
// RUN: %{run} --entry=collapse --input=index=3 %{check}=COLLAPSE
// RUN: %{fail} --entry=collapse --input=index=4294967296 %{check}=HUGE
// COLLAPSE: 9xi32=1,1,1,1,1,1,1,1,1
// HUGE: 'tensor.collapse_shape' op the extent of axis 0 overflows
func.func @collapse(%x: tensor<6xi32>, %n: index) -> tensor<?xi32> {
  %one = arith.constant 1 : i32
  %square = tensor.splat %one[%n, %n] : tensor<?x?xi32>
  %0 = tensor.collapse_shape %square [[0, 1]] : tensor<?x?xi32> into tensor<?xi32>
  return %0 : tensor<?xi32>
}
