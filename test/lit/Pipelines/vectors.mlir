// A program's own vector ops, in both engines. Each function takes the numbers from 1 to 6.

// DEFINE: %{input} = --input=2x3xi32=1,2,3,4,5,6
// DEFINE: %{run} = topos-run %s --numerics=exact --check %{input}
// DEFINE: %{fail} = not topos-run %s %{input}
// DEFINE: %{check} = 2>&1 | FileCheck %s --check-prefix

// A column of a view with strides is moved lane by lane, and two rows by a load each.
// RUN: %{run} --entry=buffers %{check}=BUFFERS
// BUFFERS: 2x3xi32=3,6,-1,1,2,6
func.func @buffers(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pad = arith.constant -1 : i32
  %buffer = memref.alloc() : memref<2x3xi32>
  %all = vector.transfer_read %x[%c0, %c0], %pad : tensor<2x3xi32>, vector<2x3xi32>
  vector.store %all, %buffer[%c0, %c0] : memref<2x3xi32>, vector<2x3xi32>
  %view = memref.subview %buffer[0, 0] [2, 2] [1, 2] : memref<2x3xi32> to memref<2x2xi32, strided<[3, 2]>>
  %column = vector.transfer_read %view[%c0, %c1], %pad {permutation_map = affine_map<(i, j) -> (i)>}
      : memref<2x2xi32, strided<[3, 2]>>, vector<3xi32>
  %pair = vector.load %buffer[%c0, %c0] : memref<2x3xi32>, vector<1x2xi32>
  vector.transfer_write %pair, %buffer[%c1, %c0] : vector<1x2xi32>, memref<2x3xi32>
  vector.transfer_write %column, %buffer[%c0, %c0] : vector<3xi32>, memref<2x3xi32>
  %y = bufferization.to_tensor %buffer restrict : memref<2x3xi32> to tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}

// In memory an i1 takes a byte.
// RUN: %{run} --entry=flags %{check}=FLAGS
// FLAGS: 2x3xi1=0,1,1,1,0,1
func.func @flags(%x: tensor<2x3xi32>) -> tensor<2x3xi1> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  %odd = arith.trunci %x : tensor<2x3xi32> to tensor<2x3xi1>
  %shifted = vector.transfer_read %odd[%c0, %c1], %true : tensor<2x3xi1>, vector<2x3xi1>
  %y = vector.transfer_write %shifted, %odd[%c0, %c0] : vector<2x3xi1>, tensor<2x3xi1>
  return %y : tensor<2x3xi1>
}

// The rows of x times each other: 14, 32, 32 and 77, on top of 100. The mask drops the last term.
// RUN: %{run} --entry=products --input=index=3 %{check}=ALL
// RUN: %{run} --entry=products --input=index=2 %{check}=SOME
// ALL: 2x2xi64=114,132,132,177
// SOME: 2x2xi64=105,114,114,141
func.func @products(%x: tensor<2x3xi32>, %depth: index) -> tensor<2x2xi64> {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0 : i32
  %start = arith.constant dense<100> : vector<2x2xi64>
  %rows = vector.transfer_read %x[%c0, %c0], %pad : tensor<2x3xi32>, vector<2x3xi32>
  %mask = vector.create_mask %depth, %depth, %depth : vector<2x2x3xi1>
  %sums = vector.mask %mask {
    vector.contract {
        indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>,
                         affine_map<(i, j, k) -> (i, j)>],
        iterator_types = ["parallel", "parallel", "reduction"]}
        %rows, %rows, %start : vector<2x3xi32>, vector<2x3xi32> into vector<2x2xi64>
  } : vector<2x2x3xi1> -> vector<2x2xi64>
  %empty = tensor.empty() : tensor<2x2xi64>
  %y = vector.transfer_write %sums, %empty[%c0, %c0] : vector<2x2xi64>, tensor<2x2xi64>
  return %y : tensor<2x2xi64>
}

// An exclusive scan starts from its initial value, and an inclusive one ignores that.
// RUN: %{run} --entry=scans %{check}=SCANS
// SCANS: 2x3xi32=10,11,13,10,14,19
// SCANS: 2x3xi32=1,2,6,4,20,120
func.func @scans(%x: tensor<2x3xi32>) -> (tensor<2x3xi32>, tensor<2x3xi32>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0 : i32
  %start = arith.constant dense<10> : vector<2xi32>
  %rows = vector.transfer_read %x[%c0, %c0], %pad : tensor<2x3xi32>, vector<2x3xi32>
  %sums:2 = vector.scan <add>, %rows, %start {inclusive = false, reduction_dim = 1}
      : vector<2x3xi32>, vector<2xi32>
  %products:2 = vector.scan <mul>, %rows, %start {inclusive = true, reduction_dim = 1}
      : vector<2x3xi32>, vector<2xi32>
  %y = vector.transfer_write %sums#0, %x[%c0, %c0] : vector<2x3xi32>, tensor<2x3xi32>
  %z = vector.transfer_write %products#0, %x[%c0, %c0] : vector<2x3xi32>, tensor<2x3xi32>
  return %y, %z : tensor<2x3xi32>, tensor<2x3xi32>
}

// Only the lanes in the mask have to keep the promise of `in_bounds`.
// RUN: %{run} --entry=promise --input=index=1 --input=index=3 %{check}=KEPT
// RUN: %{run} --entry=promise --input=index=2 --input=index=0 %{check}=NONE
// RUN: %{fail} --entry=promise --input=index=1 --input=index=4 %{check}=LANE
// RUN: %{fail} --entry=promise --input=index=1 --input=index=4 --engine=interpreter %{check}=LANE
// RUN: %{fail} --entry=promise --input=index=2 --input=index=1 %{check}=ROW
// KEPT: i32=115
// NONE: i32=400
// LANE: 'vector.transfer_read' op index 3 is outside axis 1
// ROW: 'vector.transfer_read' op index 2 is outside axis 0
func.func @promise(%x: tensor<2x3xi32>, %row: index, %count: index) -> i32 {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 100 : i32
  %mask = vector.create_mask %count : vector<4xi1>
  %lanes = vector.mask %mask {
    vector.transfer_read %x[%row, %c0], %pad {in_bounds = [true]} : tensor<2x3xi32>, vector<4xi32>
  } : vector<4xi1> -> vector<4xi32>
  %sum = vector.reduction <add>, %lanes : vector<4xi32> into i32
  return %sum : i32
}

// An offset runs on into the next row, but not past the last.
// RUN: %{run} --entry=gather --input=i32=3 %{check}=NEXT
// RUN: %{fail} --entry=gather --input=i32=5 %{check}=PAST
// RUN: %{fail} --entry=gather --input=i32=5 --engine=interpreter %{check}=PAST
// NEXT: i32=10
// PAST: index 2 is outside axis 0
func.func @gather(%x: tensor<2x3xi32>, %offset: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %all = arith.constant dense<true> : vector<2xi1>
  %offsets = vector.broadcast %offset : i32 to vector<2xi32>
  %lanes = vector.gather %x[%c0, %c1][%offsets], %all, %offsets
      : tensor<2x3xi32>, vector<2xi32>, vector<2xi1>, vector<2xi32> into vector<2xi32>
  %sum = vector.reduction <add>, %lanes : vector<2xi32> into i32
  return %sum : i32
}
