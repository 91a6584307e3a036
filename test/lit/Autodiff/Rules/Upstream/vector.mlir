// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: rearrangements
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: vector.multi_reduction <add>
// JVP-NOT: vector.multi_reduction
// JVP: return
func.func @f(%ta: tensor<2x1x3xf64>)
    -> (tensor<8x6xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0, %c0], %zero : tensor<2x1x3xf64>, vector<2x1x3xf64>
  %wide = vector.broadcast %a : vector<2x1x3xf64> to vector<2x2x4x3xf64>
  %turned = vector.transpose %wide, [2, 0, 3, 1] : vector<2x2x4x3xf64> to vector<4x2x3x2xf64>
  %y = vector.shape_cast %turned : vector<4x2x3x2xf64> to vector<8x6xf64>
  %ey = tensor.empty() : tensor<8x6xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<8x6xf64>, tensor<8x6xf64>
  return %ty : tensor<8x6xf64>
}

// -----

// case: rank_zero
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<f64>)
    -> (tensor<3xf64>, tensor<3xf64>, tensor<2xf64>, f64, tensor<f64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[], %zero : tensor<f64>, vector<f64>
  %sine = math.sin %a : vector<f64>
  %y = vector.broadcast %sine : vector<f64> to vector<3xf64>
  %z = vector.shuffle %a, %sine [1, 1, 0] : vector<f64>, vector<f64>
  %w = vector.interleave %a, %sine : vector<f64> -> vector<2xf64>
  %s = vector.reduction <add>, %sine : vector<f64> into f64
  %ey = tensor.empty() : tensor<3xf64>
  %ty = vector.transfer_write %y, %ey[%c0] : vector<3xf64>, tensor<3xf64>
  %ez = tensor.empty() : tensor<3xf64>
  %tz = vector.transfer_write %z, %ez[%c0] : vector<3xf64>, tensor<3xf64>
  %ew = tensor.empty() : tensor<2xf64>
  %tw = vector.transfer_write %w, %ew[%c0] : vector<2xf64>, tensor<2xf64>
  %esine = tensor.empty() : tensor<f64>
  %tsine = vector.transfer_write %sine, %esine[] : vector<f64>, tensor<f64>
  return %ty, %tz, %tw, %s, %tsine : tensor<3xf64>, tensor<3xf64>, tensor<2xf64>, f64, tensor<f64>
}

// -----

// case: positions
// integers: [2, 1]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<3x2xf64>, %i: index, %j: index)
    -> (tensor<3x2xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<3x2xf64>, vector<3x2xf64>
  %row = vector.extract %a[%i] : vector<2xf64> from vector<3x2xf64>
  %lane = vector.extract %a[%i, %j] : f64 from vector<3x2xf64>
  %0 = vector.insert %row, %a[%j] : vector<2xf64> into vector<3x2xf64>
  %y = vector.insert %lane, %0[0, %j] : f64 into vector<3x2xf64>
  %ey = tensor.empty() : tensor<3x2xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<3x2xf64>, tensor<3x2xf64>
  return %ty : tensor<3x2xf64>
}

// -----

// case: strided_slices
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<3x4xf64>, %tb: tensor<2xf64>)
    -> (tensor<2x4xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<3x4xf64>, vector<3x4xf64>
  %b = vector.transfer_read %tb[%c0], %zero : tensor<2xf64>, vector<2xf64>
  %rows = vector.extract_strided_slice %a {offsets = [1], sizes = [2], strides = [1]}
      : vector<3x4xf64> to vector<2x4xf64>
  %y = vector.insert_strided_slice %b, %rows {offsets = [1, 2], strides = [1]}
      : vector<2xf64> into vector<2x4xf64>
  %ey = tensor.empty() : tensor<2x4xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<2x4xf64>, tensor<2x4xf64>
  return %ty : tensor<2x4xf64>
}

// -----

// case: elements
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2x2xf64>)
    -> (tensor<2x2xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<2x2xf64>, vector<2x2xf64>
  %lanes:4 = vector.to_elements %a : vector<2x2xf64>
  %y = vector.from_elements %lanes#3, %zero, %lanes#0, %lanes#3 : vector<2x2xf64>
  %ey = tensor.empty() : tensor<2x2xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<2x2xf64>, tensor<2x2xf64>
  return %ty : tensor<2x2xf64>
}

// -----

// case: shuffles
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2x2xf64>, %tb: tensor<3x2xf64>)
    -> (tensor<5x2xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<2x2xf64>, vector<2x2xf64>
  %b = vector.transfer_read %tb[%c0, %c0], %zero : tensor<3x2xf64>, vector<3x2xf64>
  %picked = vector.shuffle %a, %b [4, 0, 4, 2, 4] : vector<2x2xf64>, vector<3x2xf64>
  %even, %odd = vector.deinterleave %picked : vector<5x2xf64> -> vector<5x1xf64>
  %y = vector.interleave %odd, %odd : vector<5x1xf64> -> vector<5x2xf64>
  %ey = tensor.empty() : tensor<5x2xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<5x2xf64>, tensor<5x2xf64>
  return %ty : tensor<5x2xf64>
}

// -----

// case: bits_of_data
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2xf64>)
    -> (tensor<2xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0], %zero : tensor<2xf64>, vector<2xf64>
  %bits = arith.constant dense<0x4000000000000000> : vector<2xi64>
  %twos = vector.bitcast %bits : vector<2xi64> to vector<2xf64>
  %y = vector.fma %a, %a, %twos : vector<2xf64>
  %ey = tensor.empty() : tensor<2xf64>
  %ty = vector.transfer_write %y, %ey[%c0] : vector<2xf64>, tensor<2xf64>
  return %ty : tensor<2xf64>
}

// -----

// case: outer_products
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2xf64>, %tb: tensor<3xf64>, %tc: tensor<2x3xf64>, %s: f64, %n: index)
    -> (tensor<2x3xf64>, tensor<3xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0], %zero : tensor<2xf64>, vector<2xf64>
  %b = vector.transfer_read %tb[%c0], %zero : tensor<3xf64>, vector<3xf64>
  %c = vector.transfer_read %tc[%c0, %c0], %zero : tensor<2x3xf64>, vector<2x3xf64>
  %0 = vector.outerproduct %a, %b, %c : vector<2xf64>, vector<3xf64>
  %mask = vector.create_mask %n, %n : vector<2x3xi1>
  %y = vector.mask %mask {
    vector.outerproduct %a, %b, %0 {kind = #vector.kind<maximumf>} : vector<2xf64>, vector<3xf64>
  } : vector<2x3xi1> -> vector<2x3xf64>
  %z = vector.outerproduct %b, %s : vector<3xf64>, f64
  %ey = tensor.empty() : tensor<2x3xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<2x3xf64>, tensor<2x3xf64>
  %ez = tensor.empty() : tensor<3xf64>
  %tz = vector.transfer_write %z, %ez[%c0] : vector<3xf64>, tensor<3xf64>
  return %ty, %tz : tensor<2x3xf64>, tensor<3xf64>
}

// -----

// case: reductions
// integers: [3]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<4xf64>, %s: f64, %n: index)
    -> (f64, f64, f64, f64, f64) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0], %zero : tensor<4xf64>, vector<4xf64>
  %sum = vector.reduction <add>, %a, %s : vector<4xf64> into f64
  %product = vector.reduction <mul>, %a, %s : vector<4xf64> into f64
  %most = vector.reduction <maximumf>, %a, %s : vector<4xf64> into f64
  %least = vector.reduction <minnumf>, %a : vector<4xf64> into f64
  %mask = vector.create_mask %n : vector<4xi1>
  %some = vector.mask %mask { vector.reduction <add>, %a : vector<4xf64> into f64 } : vector<4xi1> -> f64
  return %sum, %product, %most, %least, %some : f64, f64, f64, f64, f64
}

// -----

// case: multi_reductions
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2x3x2xf64>, %tb: tensor<3xf64>, %n: index)
    -> (tensor<3xf64>, tensor<3xf64>, tensor<3xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0, %c0], %zero : tensor<2x3x2xf64>, vector<2x3x2xf64>
  %b = vector.transfer_read %tb[%c0], %zero : tensor<3xf64>, vector<3xf64>
  %sum = vector.multi_reduction <add>, %a, %b [0, 2] : vector<2x3x2xf64> to vector<3xf64>
  %product = vector.multi_reduction <mul>, %a, %b [0, 2] : vector<2x3x2xf64> to vector<3xf64>
  %mask = vector.create_mask %n, %n, %n : vector<2x3x2xi1>
  %least = vector.mask %mask {
    vector.multi_reduction <minimumf>, %a, %b [0, 2] : vector<2x3x2xf64> to vector<3xf64>
  } : vector<2x3x2xi1> -> vector<3xf64>
  %esum = tensor.empty() : tensor<3xf64>
  %tsum = vector.transfer_write %sum, %esum[%c0] : vector<3xf64>, tensor<3xf64>
  %eproduct = tensor.empty() : tensor<3xf64>
  %tproduct = vector.transfer_write %product, %eproduct[%c0] : vector<3xf64>, tensor<3xf64>
  %eleast = tensor.empty() : tensor<3xf64>
  %tleast = vector.transfer_write %least, %eleast[%c0] : vector<3xf64>, tensor<3xf64>
  return %tsum, %tproduct, %tleast : tensor<3xf64>, tensor<3xf64>, tensor<3xf64>
}

// -----

// case: scans
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2x3xf64>, %tb: tensor<2xf64>)
    -> (tensor<2x3xf64>, tensor<2xf64>, tensor<2x3xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<2x3xf64>, vector<2x3xf64>
  %b = vector.transfer_read %tb[%c0], %zero : tensor<2xf64>, vector<2xf64>
  %y, %last = vector.scan <mul>, %a, %b {inclusive = false, reduction_dim = 1}
      : vector<2x3xf64>, vector<2xf64>
  %z, %unused = vector.scan <add>, %a, %b {inclusive = true, reduction_dim = 1}
      : vector<2x3xf64>, vector<2xf64>
  %ey = tensor.empty() : tensor<2x3xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<2x3xf64>, tensor<2x3xf64>
  %elast = tensor.empty() : tensor<2xf64>
  %tlast = vector.transfer_write %last, %elast[%c0] : vector<2xf64>, tensor<2xf64>
  %ez = tensor.empty() : tensor<2x3xf64>
  %tz = vector.transfer_write %z, %ez[%c0, %c0] : vector<2x3xf64>, tensor<2x3xf64>
  return %ty, %tlast, %tz : tensor<2x3xf64>, tensor<2xf64>, tensor<2x3xf64>
}

// -----

// case: batched_product
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK-COUNT-3: vector.contract
func.func @f(%ta: tensor<2x3x2xf64>, %tb: tensor<2x4x2xf64>, %tc: tensor<4x2x3xf64>)
    -> (tensor<4x2x3xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0, %c0], %zero : tensor<2x3x2xf64>, vector<2x3x2xf64>
  %b = vector.transfer_read %tb[%c0, %c0, %c0], %zero : tensor<2x4x2xf64>, vector<2x4x2xf64>
  %c = vector.transfer_read %tc[%c0, %c0, %c0], %zero : tensor<4x2x3xf64>, vector<4x2x3xf64>
  %y = vector.contract {
      indexing_maps = [affine_map<(b, i, j, k) -> (b, i, k)>,
                       affine_map<(b, i, j, k) -> (k, j, b)>,
                       affine_map<(b, i, j, k) -> (j, b, i)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      %a, %b, %c : vector<2x3x2xf64>, vector<2x4x2xf64> into vector<4x2x3xf64>
  %ey = tensor.empty() : tensor<4x2x3xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0, %c0] : vector<4x2x3xf64>, tensor<4x2x3xf64>
  return %ty : tensor<4x2x3xf64>
}

// -----

// case: matrix_times_vector
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<3x2xf64>, %tb: tensor<3xf64>, %tc: tensor<2xf64>)
    -> (tensor<2xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<3x2xf64>, vector<3x2xf64>
  %b = vector.transfer_read %tb[%c0], %zero : tensor<3xf64>, vector<3xf64>
  %c = vector.transfer_read %tc[%c0], %zero : tensor<2xf64>, vector<2xf64>
  %y = vector.contract {
      indexing_maps = [affine_map<(i, k) -> (k, i)>,
                       affine_map<(i, k) -> (k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      %a, %b, %c : vector<3x2xf64>, vector<3xf64> into vector<2xf64>
  %ey = tensor.empty() : tensor<2xf64>
  %ty = vector.transfer_write %y, %ey[%c0] : vector<2xf64>, tensor<2xf64>
  return %ty : tensor<2xf64>
}

// -----

// case: dot_product
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<3xf64>, %tb: tensor<3xf64>, %s: f64)
    -> (f64) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0], %zero : tensor<3xf64>, vector<3xf64>
  %b = vector.transfer_read %tb[%c0], %zero : tensor<3xf64>, vector<3xf64>
  %y = vector.contract {
      indexing_maps = [affine_map<(k) -> (k)>,
                       affine_map<(k) -> (k)>,
                       affine_map<(k) -> ()>],
      iterator_types = ["reduction"]}
      %a, %b, %s : vector<3xf64>, vector<3xf64> into f64
  return %y : f64
}

// -----

// case: masked_greatest_product
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%ta: tensor<2x3xf64>, %tb: tensor<3x2xf64>, %tc: tensor<2x2xf64>, %n: index)
    -> (tensor<2x2xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %a = vector.transfer_read %ta[%c0, %c0], %zero : tensor<2x3xf64>, vector<2x3xf64>
  %b = vector.transfer_read %tb[%c0, %c0], %zero : tensor<3x2xf64>, vector<3x2xf64>
  %c = vector.transfer_read %tc[%c0, %c0], %zero : tensor<2x2xf64>, vector<2x2xf64>
  %mask = vector.create_mask %n, %n, %n : vector<2x2x3xi1>
  %y = vector.mask %mask {
    vector.contract {
        indexing_maps = [affine_map<(i, j, k) -> (i, k)>,
                         affine_map<(i, j, k) -> (k, j)>,
                         affine_map<(i, j, k) -> (i, j)>],
        iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<maxnumf>}
        %a, %b, %c : vector<2x3xf64>, vector<3x2xf64> into vector<2x2xf64>
  } : vector<2x2x3xi1> -> vector<2x2xf64>
  %ey = tensor.empty() : tensor<2x2xf64>
  %ty = vector.transfer_write %y, %ey[%c0, %c0] : vector<2x2xf64>, tensor<2x2xf64>
  return %ty : tensor<2x2xf64>
}

// -----

// case: transfers_past_the_end
// extents: 2 4 6 3
// integers: [1]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: tensor<?x?xf64>, %y: tensor<?x?xf64>, %pad: f64, %i: index)
    -> tensor<?x?xf64> {
  %0 = vector.transfer_read %x[%i, %i], %pad {permutation_map = affine_map<(i, j) -> (j, i)>}
      : tensor<?x?xf64>, vector<4x2xf64>
  %1 = math.sin %0 : vector<4x2xf64>
  %z = vector.transfer_write %1, %y[%i, %i] : vector<4x2xf64>, tensor<?x?xf64>
  return %z : tensor<?x?xf64>
}

// -----

// case: masked_and_broadcast_transfers
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: tensor<3x4xf64>, %pad: f64, %n: index) -> tensor<3x4xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %some = vector.create_mask %n : vector<4xi1>
  %column = vector.transfer_read %x[%c1, %n], %pad, %some
      {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (i, 0)>}
      : tensor<3x4xf64>, vector<4x3xf64>
  %entry = vector.transfer_read %x[%c0, %c1], %pad
      {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (0, 0)>}
      : tensor<3x4xf64>, vector<4x3xf64>
  %product = arith.mulf %column, %entry : vector<4x3xf64>
  %corner = vector.constant_mask [2, 3] : vector<3x4xi1>
  %y = vector.mask %corner {
    vector.transfer_write %product, %x[%c1, %c0]
        {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (j, i)>}
        : vector<4x3xf64>, tensor<3x4xf64>
  } : vector<3x4xi1> -> tensor<3x4xf64>
  return %y : tensor<3x4xf64>
}

// -----

// case: gather_and_scatter
// integers: [1]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: tensor<3x4xf64>, %s: f64, %n: index) -> tensor<3x4xf64> {
  %c0 = arith.constant 0 : index
  %from = arith.constant dense<[[9, 2], [9, 99]]> : vector<2x2xi32>
  %to = arith.constant dense<[[1, 0], [-3, 99]]> : vector<2x2xi32>
  %mask = arith.constant dense<[[true, true], [true, false]]> : vector<2x2xi1>
  %rest = vector.broadcast %s : f64 to vector<2x2xf64>
  %0 = vector.gather %x[%c0, %n][%from], %mask, %rest
      : tensor<3x4xf64>, vector<2x2xi32>, vector<2x2xi1>, vector<2x2xf64> into vector<2x2xf64>
  %1 = math.exp %0 : vector<2x2xf64>
  %y = vector.scatter %x[%n, %c0][%to], %mask, %1
      : tensor<3x4xf64>, vector<2x2xi32>, vector<2x2xi1>, vector<2x2xf64> -> tensor<3x4xf64>
  return %y : tensor<3x4xf64>
}

// -----

// case: vectorized_loop
// extents: 8
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// Neither the mask nor the part is saved.
// VJP-NOT: xvector<3xi1>
// VJP: tensor.empty{{.*}}xvector<3xf64>>
// VJP-NOT: tensor.empty{{.*}}vector
// VJP: return
func.func @f(%x: tensor<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant 0.5 : f64
  %ones = arith.constant dense<1.0> : vector<3xf64>
  %n = tensor.dim %x, %c0 : tensor<?xf64>
  %lanes = scf.for %i = %c0 to %n step %c3 iter_args(%held = %ones) -> vector<3xf64> {
    %left = arith.subi %n, %i : index
    %mask = vector.create_mask %left : vector<3xi1>
    %part = vector.mask %mask {
      vector.transfer_read %x[%i], %pad {in_bounds = [true]} : tensor<?xf64>, vector<3xf64>
    } : vector<3xi1> -> vector<3xf64>
    %next = arith.mulf %held, %part : vector<3xf64>
    scf.yield %next : vector<3xf64>
  }
  %y = vector.reduction <add>, %lanes : vector<3xf64> into f64
  return %y : f64
}
