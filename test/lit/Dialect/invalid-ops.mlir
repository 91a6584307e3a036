// RUN: topos-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{shapes differ: 'tensor<2xf32>' and 'tensor<3xf32>'}}
  %0 = topos.add %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<?xf32>) {
  // expected-error @+1 {{shapes differ: 'tensor<f32>' and 'tensor<?xf32>'}}
  %0 = topos.mul %a, %b : (tensor<f32>, tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<2xf64>) {
  // expected-error @+1 {{element types differ: 'tensor<2xf32>' and 'tensor<2xf64>'}}
  %0 = topos.sub %a, %b : (tensor<2xf32>, tensor<2xf64>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{result type is 'tensor<3xf32>', but the operands give 'tensor<2xf32>'}}
  %0 = topos.neg %a : (tensor<2xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{expected a type per operand and one result type}}
  %0 = topos.add %a, %b : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{must be tensor of f16, bf16, f32 or f64, but got 'tensor<2xi32>'}}
  %0 = topos.div %a, %b : tensor<2xi32>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xi8>) {
  // expected-error @+1 {{must be tensor of f16, bf16, f32, f64, i32 or i64, but got 'tensor<2xi8>'}}
  %0 = topos.add %a, %b : tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<2x0xf32>) {
  // expected-error @+1 {{does not take an extent of 0: 'tensor<2x0xf32>'}}
  %0 = topos.neg %a : tensor<2x0xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @+1 {{does not take an extent of 0: 'tensor<0xf32>'}}
  %0 = topos.neg %a : (tensor<?xf32>) -> tensor<0xf32>
  return
}

// -----

func.func @f(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @+1 {{rank 17 is above the limit of 16}}
  %0 = topos.broadcast_along %a axis 0 extent 1
      : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32> -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{is too large: its size in bytes overflows 64 bits}}
  %0 = topos.broadcast %a shape [2147483648, 2147483648] : tensor<f32> -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32, "tiled">) {
  // expected-error @+1 {{does not take a tensor with an encoding}}
  %0 = topos.neg %a : tensor<2xf32, "tiled">
  return
}

// -----

func.func @f(%mask: tensor<3xi1>, %a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{the mask's shape differs: 'tensor<3xi1>' and 'tensor<2xf32>'}}
  %0 = topos.where %mask, %a, %b
      : (tensor<3xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{value must be a dense tensor with a static shape}}
  %0 = topos.leaf sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{does not take a tensor with an encoding}}
  %0 = topos.leaf dense<1.0> : tensor<2xf32, "e">
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{value and result have the same type}}
  %0 = "topos.leaf"() <{value = dense<1.0> : tensor<2xf32>}> : () -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{does not take the element type 'none'}}
  %0 = "topos.convert"(%a) <{element_type = none}> : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%key: tensor<2xi64>) {
  // expected-error @+1 {{key must hold two 32-bit integers, but is 'tensor<2xi64>'}}
  %0 = topos.random %key shape [2] : tensor<2xi64> -> tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{extent must be positive, but is 0}}
  %0 = topos.iota extent 0 : tensor<?xi32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{an axis of extent 2147483649 needs i64 indices}}
  %0 = topos.iota extent 2147483649 : tensor<2147483649xi32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{result #0 must be tensor of i32 or i64, but got 'tensor<3xf32>'}}
  %0 = topos.iota extent 3 : tensor<3xf32>
  return
}

// -----

func.func @f(%key: tensor<3xi32>) {
  // expected-error @+1 {{key must hold two 32-bit integers, but is 'tensor<3xi32>'}}
  %0 = topos.random %key shape [2] : tensor<3xi32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%key: tensor<2xi32>) {
  // expected-error @+1 {{gives floats, or integers of 32 or 64 bits, not 'i8'}}
  %0 = topos.random %key shape [2] : tensor<2xi32> -> tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<3x2xf32>) {
  // expected-error @+1 {{operands must have rank 2 or more}}
  %0 = topos.matmul %a, %b : tensor<3xf32>, tensor<3x2xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<4x2x3xf32>, %b: tensor<3x2xf32>) {
  // expected-error @+1 {{ranks differ: 'tensor<4x2x3xf32>' and 'tensor<3x2xf32>'}}
  %0 = topos.matmul %a, %b : tensor<4x2x3xf32>, tensor<3x2xf32> -> tensor<4x2x2xf32>
  return
}

// -----

func.func @f(%a: tensor<4x2x3xf32>, %b: tensor<1x3x2xf32>) {
  // expected-error @+1 {{batch axes differ}}
  %0 = topos.matmul %a, %b : tensor<4x2x3xf32>, tensor<1x3x2xf32> -> tensor<4x2x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<4x2xf32>) {
  // expected-error @+1 {{inner extents differ: 'tensor<2x3xf32>' and 'tensor<4x2xf32>'}}
  %0 = topos.matmul %a, %b : tensor<2x3xf32>, tensor<4x2xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{axis 2 is out of range for 'tensor<2x3xf32>'}}
  %0 = topos.sum_along %x axis 2 : tensor<2x3xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{axis -1 is out of range for 'tensor<2x3xf32>'}}
  %0 = topos.log_softmax %x axis -1 : tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2147483649xf32>) {
  // expected-error @+1 {{an axis of extent 2147483649 needs i64 indices}}
  %0 = topos.argmax_along %x axis 0 : tensor<2147483649xf32> -> tensor<i32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{operand must hold one element, but is 'tensor<2xf32>'}}
  %0 = topos.broadcast %x shape [2, 2] : tensor<2xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{extent must be positive, but is -1}}
  %0 = topos.reshape %x shape [-1, 2] : tensor<4xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @+1 {{cannot insert axis 2 into 'tensor<3xf32>'}}
  %0 = topos.broadcast_along %x axis 2 extent 2 : tensor<3xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot reshape 'tensor<2x3xf32>' to [2, 2]: the volumes differ}}
  %0 = topos.reshape %x shape [2, 2] : tensor<2x3xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<?x3xf32>) {
  // expected-error @+1 {{cannot reshape 'tensor<?x3xf32>' to [4]: the volumes differ}}
  %0 = topos.reshape %x shape [4] : tensor<?x3xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>) {
  // expected-error @+1 {{the volume of [4294967296, 4294967296] overflows 64 bits}}
  %0 = topos.reshape %x shape [4294967296, 4294967296] : tensor<?xf32> -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{order [0, 0] must name each axis of 'tensor<2x2xf32>' once}}
  %0 = topos.permute %x order [0, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{order [0] must name each axis of 'tensor<2x2xf32>' once}}
  %0 = topos.permute %x order [0] : tensor<2x2xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs at least one operand}}
  %0 = "topos.concat"() <{axis = 0}> : () -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{operands differ outside axis 0: 'tensor<2x3xf32>' and 'tensor<2x4xf32>'}}
  %0 = topos.concat %a, %b axis 0 : tensor<2x3xf32>, tensor<2x4xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%a: tensor<9223372036854775807xi8>, %b: tensor<1xi8>) {
  // expected-error @+1 {{the joined extent overflows 64 bits}}
  %0 = topos.concat %a, %b axis 0
      : tensor<9223372036854775807xi8>, tensor<1xi8> -> tensor<?xi8>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{start must not be negative, but is -1}}
  %0 = topos.narrow %x axis 0 start -1 len 2 : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{len must be positive, but is 0}}
  %0 = topos.narrow %x axis 0 start 0 len 0 : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{a window of 2 from 9223372036854775807 does not fit in an extent of 4}}
  %0 = topos.narrow %x axis 0 start 9223372036854775807 len 2 : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{a window of 4 from 2 does not fit in an extent of 5}}
  %0 = topos.pad %x axis 0 start 2 full_extent 5 : tensor<4xf32> -> tensor<5xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %start: tensor<1xi32>) {
  // expected-error @+1 {{start must have rank 0, but is 'tensor<1xi32>'}}
  %0 = topos.narrow_at %x, %start axis 0 len 2 : tensor<4xf32>, tensor<1xi32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %update: tensor<5xf32>, %start: index) {
  // expected-error @+1 {{a window of 5 from 0 does not fit in an extent of 4}}
  %0 = topos.update_at %x, %update, %start axis 0
      : tensor<4xf32>, tensor<5xf32>, index -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x2xf32>, %update: tensor<1x3xf32>, %start: index) {
  // expected-error @+1 {{operands differ outside axis 0: 'tensor<4x2xf32>' and 'tensor<1x3xf32>'}}
  %0 = topos.update_at %x, %update, %start axis 0
      : tensor<4x2xf32>, tensor<1x3xf32>, index -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{step must be positive, but is 0}}
  %0 = topos.unfold %x axis 0 size 2 step 0 dilation 1 : tensor<4xf32> -> tensor<?x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{a window that spans 5 does not fit in an extent of 4}}
  %0 = topos.unfold %x axis 0 size 3 step 1 dilation 2 : tensor<4xf32> -> tensor<?x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the span of a window overflows 64 bits}}
  %0 = topos.unfold %x axis 0 size 3 step 1 dilation 4611686018427387904
      : tensor<4xf32> -> tensor<?x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{expected 3 windows of 2 at axis 0 of 'tensor<2x2xf32>'}}
  %0 = topos.fold %x axis 0 size 2 step 1 dilation 1 extent 4
      : tensor<2x2xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @+1 {{expected 3 windows of 2 at axis 0 of 'tensor<3xf32>'}}
  %0 = topos.fold %x axis 0 size 2 step 1 dilation 1 extent 4 : tensor<3xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%indices: tensor<2x2xi32>) {
  // expected-error @+1 {{indices must have rank 1, but are 'tensor<2x2xi32>'}}
  %0 = topos.selection %indices vocab 5 : tensor<2x2xi32> -> !topos.selection<4x5>
  return
}

// -----

func.func @f(%indices: tensor<4xi32>) {
  // expected-error @+1 {{result type is '!topos.selection<4x6>', but the operands give '!topos.selection<4x5>'}}
  %0 = topos.selection %indices vocab 5 : tensor<4xi32> -> !topos.selection<4x6>
  return
}

// -----

func.func @f(%table: tensor<4x3xf32>, %s: !topos.selection<4x5>) {
  // expected-error @+1 {{the first extent of 'tensor<4x3xf32>' must be the vocab of '!topos.selection<4x5>'}}
  %0 = topos.gather %table, %s : tensor<4x3xf32>, !topos.selection<4x5> -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%rows: tensor<f32>, %s: !topos.selection<4x5>) {
  // expected-error @+1 {{the first extent of 'tensor<f32>' must be the count of '!topos.selection<4x5>'}}
  %0 = topos.scatter %rows, %s : tensor<f32>, !topos.selection<4x5> -> tensor<5xf32>
  return
}

// -----

// expected-error @+1 {{expected two extents: <count x vocab>}}
func.func private @f(!topos.selection<4x5x6>)

// -----

// expected-error @+1 {{a selection's extents must be positive}}
func.func private @f(!topos.selection<4x0>)

// -----

func.func @f() {
  // expected-error @+1 {{a resource of 4 bytes cannot be a 'tensor<2xf32>'}}
  %0 = topos.leaf dense_resource<weights> : tensor<2xf32>
  return
}

{-# dialect_resources: {builtin: {weights: "0x040000000000803F"}} #-}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{count 4 is more than the 3 entries of the axis}}
  %0 = topos.argsort %a axis 0 count 4 : tensor<3xf32> -> tensor<4xi32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{takes matrices, but has 'tensor<3xf32>'}}
  %0 = topos.cholesky %a : tensor<3xf32> -> tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{takes square matrices, but has 'tensor<2x3xf32>'}}
  %0:2 = topos.lu %a : tensor<2x3xf32> -> tensor<*xf32>, tensor<*xi32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{takes no more columns than rows}}
  %0:2 = topos.qr %a : tensor<2x3xf32> -> tensor<*xf32>, tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{result type is 'tensor<3x3xf32>', but the operands give 'tensor<2x2xf32>'}}
  %0:2 = topos.eigh %a : tensor<2x2xf32> -> tensor<2xf32>, tensor<3x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x2xf32>, %b: tensor<3x1xf32>) {
  // expected-error @+1 {{the batch axes and the rows of 'tensor<2x2xf32>' and 'tensor<3x1xf32>' differ}}
  %0 = topos.solve %a, %b : tensor<2x2xf32>, tensor<3x1xf32> -> tensor<*xf32>
  return
}
