// DEFINE: %{run} = topos-run %s --engine=interpreter --check --check-passes --numerics=exact

// A write through a view, in a callee, reaches the buffer.
// RUN: %{run} --entry=views --input=2x3xi32=1,2,3,4,5,6 | FileCheck %s --check-prefix=VIEWS
// VIEWS: 6xi32=1,9,3,4,9,6
// VIEWS-NEXT: i32=3
// VIEWS-NEXT: 2x3xi32=1,2,3,4,5,6
func.func @views(%x: tensor<2x3xi32>) -> (tensor<6xi32>, i32, tensor<2x3xi32>) {
  %buffer = memref.alloc() : memref<2x3xi32>
  bufferization.materialize_in_destination %x in writable %buffer
      : (tensor<2x3xi32>, memref<2x3xi32>) -> ()
  %column = memref.subview %buffer[0, 1] [2, 1] [1, 1]
      : memref<2x3xi32> to memref<2xi32, strided<[3], offset: 1>>
  call @fill(%column) : (memref<2xi32, strided<[3], offset: 1>>) -> ()
  %turned = memref.transpose %buffer (i, j) -> (j, i)
      : memref<2x3xi32> to memref<3x2xi32, strided<[1, 3]>>
  %corner = affine.load %turned[2, 0] : memref<3x2xi32, strided<[1, 3]>>
  %flat = memref.collapse_shape %buffer [[0, 1]] : memref<2x3xi32> into memref<6xi32>
  %y = bufferization.to_tensor %flat restrict : memref<6xi32> to tensor<6xi32>
  return %y, %corner, %x : tensor<6xi32>, i32, tensor<2x3xi32>
}

func.func private @fill(%column: memref<2xi32, strided<[3], offset: 1>>) {
  %nine = arith.constant 9 : i32
  linalg.fill ins(%nine : i32) outs(%column : memref<2xi32, strided<[3], offset: 1>>)
  return
}

// The sums of the primes up to each, and then of those at even places.
// RUN: %{run} --entry=affine | FileCheck %s --check-prefix=AFFINE
// AFFINE: 4xi32=2,5,10,17
// AFFINE-NEXT: i32=7
memref.global "private" constant @primes : memref<4xi32> = dense<[2, 3, 5, 7]>
func.func @affine() -> (tensor<4xi32>, i32) {
  %primes = memref.get_global @primes : memref<4xi32>
  %sums = memref.alloc() : memref<4xi32>
  %zero = arith.constant 0 : i32
  affine.for %i = 0 to 4 iter_args(%held = %zero) -> i32 {
    %prime = affine.load %primes[%i] : memref<4xi32>
    %next = arith.addi %held, %prime : i32
    affine.store %next, %sums[%i] : memref<4xi32>
    affine.yield %next : i32
  }
  %even = affine.parallel (%i) = (0) to (4) reduce ("addi") -> i32 {
    %term = affine.if affine_set<(i) : (i mod 2 == 0)>(%i) -> i32 {
      %prime = affine.load %primes[%i] : memref<4xi32>
      affine.yield %prime : i32
    } else {
      affine.yield %zero : i32
    }
    affine.yield %term : i32
  }
  %y = bufferization.to_tensor %sums restrict : memref<4xi32> to tensor<4xi32>
  return %y, %even : tensor<4xi32>, i32
}

// [2, 3, 4, 5] is reversed and squared. A mask keeps the store inside the buffer.
// RUN: %{run} --entry=vectors --input=6xf32=1,2,3,4,5,6 | FileCheck %s --check-prefix=VECTORS
// VECTORS: 6xf32=1,2,3,4,25,16
// VECTORS-NEXT: f32=54
func.func @vectors(%x: tensor<6xf32>) -> (tensor<6xf32>, f32) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %buffer = memref.alloc() : memref<6xf32>
  bufferization.materialize_in_destination %x in writable %buffer
      : (tensor<6xf32>, memref<6xf32>) -> ()
  %lanes = vector.load %buffer[%c1] : memref<6xf32>, vector<4xf32>
  %reversed = vector.shuffle %lanes, %lanes [3, 2, 5, 4] : vector<4xf32>, vector<4xf32>
  %squares = arith.mulf %reversed, %reversed : vector<4xf32>
  %mask = arith.constant dense<[true, true, false, false]> : vector<4xi1>
  vector.maskedstore %buffer[%c4], %mask, %squares : memref<6xf32>, vector<4xi1>, vector<4xf32>
  %total = vector.reduction <add>, %squares : vector<4xf32> into f32
  %y = bufferization.to_tensor %buffer restrict : memref<6xf32> to tensor<6xf32>
  return %y, %total : tensor<6xf32>, f32
}
