// DEFINE: %{run} = topos-run %s --engine=interpreter --check --check-passes --numerics=exact

// RUN: %{run} --entry=named --input=2x3xi8=1,2,3,4,5,-1 | FileCheck %s --check-prefix=NAMED
// NAMED: 3x2xi8=1,4,2,5,3,-1
// NAMED-NEXT: 2x2xi32=114,111,111,142
// With the unsigned cast, -1 is 255.
// NAMED-NEXT: 2x2xi32=114,879,879,65166
// NAMED-NEXT: 2xi8=7,9
func.func @named(%x: tensor<2x3xi8>)
    -> (tensor<3x2xi8>, tensor<2x2xi32>, tensor<2x2xi32>, tensor<2xi8>) {
  %tall = tensor.empty() : tensor<3x2xi8>
  %t = linalg.transpose ins(%x : tensor<2x3xi8>) outs(%tall : tensor<3x2xi8>) permutation = [1, 0]
  %hundred = arith.constant 100 : i32
  %square = tensor.empty() : tensor<2x2xi32>
  %start = linalg.fill ins(%hundred : i32) outs(%square : tensor<2x2xi32>) -> tensor<2x2xi32>
  %signed = linalg.matmul ins(%x, %t : tensor<2x3xi8>, tensor<3x2xi8>)
      outs(%start : tensor<2x2xi32>) -> tensor<2x2xi32>
  %unsigned = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%x, %t : tensor<2x3xi8>, tensor<3x2xi8>) outs(%start : tensor<2x2xi32>) -> tensor<2x2xi32>
  %ones = arith.constant dense<1> : tensor<2xi8>
  %sums = linalg.reduce { arith.addi } ins(%x : tensor<2x3xi8>) outs(%ones : tensor<2xi8>)
      dimensions = [1]
  return %t, %signed, %unsigned, %sums
      : tensor<3x2xi8>, tensor<2x2xi32>, tensor<2x2xi32>, tensor<2xi8>
}

// y[i] = x[2i] + 10 x[2i + 3].
// RUN: %{run} --entry=convolution --input=1x6x1xf32=1,2,3,4,5,6 | FileCheck %s --check-prefix=CONV
// CONV: 1x2x1xf32=41,63
func.func @convolution(%x: tensor<1x?x1xf32>) -> tensor<1x2x1xf32> {
  %filter = arith.constant dense<[[[1.0]], [[10.0]]]> : tensor<2x1x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x1xf32>
  %y = linalg.conv_1d_nwc_wcf {strides = dense<2> : vector<1xi64>, dilations = dense<3> : vector<1xi64>}
      ins(%x, %filter : tensor<1x?x1xf32>, tensor<2x1x1xf32>)
      outs(%zeros : tensor<1x2x1xf32>) -> tensor<1x2x1xf32>
  return %y : tensor<1x2x1xf32>
}

// The loops run in order, and an element that none writes keeps its value.
// RUN: %{run} --entry=digits --input=4xi32=1,2,3,4 | FileCheck %s --check-prefix=DIGITS
// DIGITS: 4xi32=113,224,3,4
// DIGITS-NEXT: 4xi32=1,2,3,4
func.func @digits(%x: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %ten = arith.constant 10 : i32
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i mod 2)>],
      iterator_types = ["reduction"]} ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) {
  ^body(%digit: i32, %held: i32):
    %shifted = arith.muli %held, %ten : i32
    %next = arith.addi %shifted, %digit : i32
    linalg.yield %next : i32
  } -> tensor<4xi32>
  return %y, %x : tensor<4xi32>, tensor<4xi32>
}

// Each index belongs to the nearest op: y[i] is the sum of 10 i + j for j < 3.
// RUN: %{run} --entry=nested | FileCheck %s --check-prefix=NESTED
// NESTED: 2xi64=3,33
func.func @nested() -> tensor<2xindex> {
  %empty = tensor.empty() : tensor<2xindex>
  %row = arith.constant dense<0> : tensor<3xindex>
  %zero = arith.constant dense<0> : tensor<index>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<2xindex>) {
  ^outer(%unused: index):
    %i = linalg.index 0 : index
    %total = linalg.generic {
        indexing_maps = [affine_map<(j) -> (j)>, affine_map<(j) -> ()>],
        iterator_types = ["reduction"]} ins(%row : tensor<3xindex>) outs(%zero : tensor<index>) {
    ^inner(%ignored: index, %held: index):
      %j = linalg.index 0 : index
      %next = affine.apply affine_map<(held, i, j) -> (held + 10 * i + j)>(%held, %i, %j)
      linalg.yield %next : index
    } -> tensor<index>
    %element = tensor.extract %total[] : tensor<index>
    linalg.yield %element : index
  } -> tensor<2xindex>
  return %y : tensor<2xindex>
}

// A sum in bf16 would stop at 256.
// RUN: %{run} --entry=softmax --input=1024x2xbf16=7 | FileCheck %s --check-prefix=SOFTMAX
// SOFTMAX: f32=0.0009765625
func.func @softmax(%x: tensor<1024x2xbf16>) -> f32 {
  %c1 = arith.constant 1 : index
  %y = linalg.softmax dimension(0) ins(%x : tensor<1024x2xbf16>) outs(%x : tensor<1024x2xbf16>)
      -> tensor<1024x2xbf16>
  %element = tensor.extract %y[%c1, %c1] : tensor<1024x2xbf16>
  %wide = arith.extf %element : bf16 to f32
  return %wide : f32
}

// RUN: %{run} --entry=pack --input=2x3xi32=1,2,3,4,5,6 | FileCheck %s --check-prefix=PACK
// PACK: 2x2x2xi32=1,2,4,5,3,9,6,9
// PACK-NEXT: 2x3xi32=1,2,3,4,5,6
func.func @pack(%x: tensor<2x3xi32>) -> (tensor<2x2x2xi32>, tensor<2x3xi32>) {
  %nine = arith.constant 9 : i32
  %tiles = tensor.empty() : tensor<2x2x2xi32>
  %packed = linalg.pack %x padding_value(%nine : i32) outer_dims_perm = [1, 0]
      inner_dims_pos = [1] inner_tiles = [2] into %tiles : tensor<2x3xi32> -> tensor<2x2x2xi32>
  %plain = tensor.empty() : tensor<2x3xi32>
  %back = linalg.unpack %packed outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2]
      into %plain : tensor<2x2x2xi32> -> tensor<2x3xi32>
  return %packed, %back : tensor<2x2x2xi32>, tensor<2x3xi32>
}
