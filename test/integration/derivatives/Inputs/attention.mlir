// Causal self-attention on normalized rows, with a residual connection.
func.func @f(%x: tensor<2x4x6xf32>,
             %wq: tensor<2x6x5xf32>,
             %wk: tensor<2x6x5xf32>,
             %wv: tensor<2x6x6xf32>) -> tensor<1xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %causal = "tosa.const"() <{values = dense<[[[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]]> : tensor<1x4x4xi1>}> : () -> tensor<1x4x4xi1>
  %never = "tosa.const"() <{values = dense<0xFF800000> : tensor<1x1x1xf32>}> : () -> tensor<1x1x1xf32>
  %squared = tosa.mul %x, %x, %shift
      : (tensor<2x4x6xf32>, tensor<2x4x6xf32>, tensor<1xi8>) -> tensor<2x4x6xf32>
  %norm = tosa.reduce_sum %squared {axis = 2 : i32} : (tensor<2x4x6xf32>) -> tensor<2x4x1xf32>
  %scale = tosa.rsqrt %norm : (tensor<2x4x1xf32>) -> tensor<2x4x1xf32>
  %normal = tosa.mul %x, %scale, %shift
      : (tensor<2x4x6xf32>, tensor<2x4x1xf32>, tensor<1xi8>) -> tensor<2x4x6xf32>
  %q = tosa.matmul %normal, %wq, %zero, %zero
      : (tensor<2x4x6xf32>, tensor<2x6x5xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x5xf32>
  %k = tosa.matmul %normal, %wk, %zero, %zero
      : (tensor<2x4x6xf32>, tensor<2x6x5xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x5xf32>
  %v = tosa.matmul %normal, %wv, %zero, %zero
      : (tensor<2x4x6xf32>, tensor<2x6x6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x6xf32>
  %keys = tosa.transpose %k {perms = array<i32: 0, 2, 1>}
      : (tensor<2x4x5xf32>) -> tensor<2x5x4xf32>
  %scores = tosa.matmul %q, %keys, %zero, %zero
      : (tensor<2x4x5xf32>, tensor<2x5x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x4xf32>
  %masked = tosa.select %causal, %scores, %never
      : (tensor<1x4x4xi1>, tensor<2x4x4xf32>, tensor<1x1x1xf32>) -> tensor<2x4x4xf32>
  %largest = tosa.reduce_max %masked {axis = 2 : i32} : (tensor<2x4x4xf32>) -> tensor<2x4x1xf32>
  %shifted = tosa.sub %masked, %largest
      : (tensor<2x4x4xf32>, tensor<2x4x1xf32>) -> tensor<2x4x4xf32>
  %odds = tosa.exp %shifted : (tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  %sum = tosa.reduce_sum %odds {axis = 2 : i32} : (tensor<2x4x4xf32>) -> tensor<2x4x1xf32>
  %inverse = tosa.reciprocal %sum : (tensor<2x4x1xf32>) -> tensor<2x4x1xf32>
  %weights = tosa.mul %odds, %inverse, %shift
      : (tensor<2x4x4xf32>, tensor<2x4x1xf32>, tensor<1xi8>) -> tensor<2x4x4xf32>
  %mixed = tosa.matmul %weights, %v, %zero, %zero
      : (tensor<2x4x4xf32>, tensor<2x4x6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x6xf32>
  %output = tosa.add %mixed, %x : (tensor<2x4x6xf32>, tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %squashed = tosa.erf %output : (tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %flat_shape = tosa.const_shape {values = dense<[48]> : tensor<1xindex>} : () -> !tosa.shape<1>
  %flat = tosa.reshape %squashed, %flat_shape
      : (tensor<2x4x6xf32>, !tosa.shape<1>) -> tensor<48xf32>
  %total = tosa.reduce_sum %flat {axis = 0 : i32} : (tensor<48xf32>) -> tensor<1xf32>
  return %total : tensor<1xf32>
}
