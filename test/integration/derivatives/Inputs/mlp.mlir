// Two layers, relu and cross entropy.
func.func @f(%x: tensor<1x4x6xf32>,
             %w1: tensor<1x6x8xf32>,
             %b1: tensor<1x1x8xf32>,
             %w2: tensor<1x8x3xf32>,
             %targets: tensor<1x4x3xf32>) -> tensor<1xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %product = tosa.matmul %x, %w1, %zero, %zero
      : (tensor<1x4x6xf32>, tensor<1x6x8xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x8xf32>
  %biased = tosa.add %product, %b1 : (tensor<1x4x8xf32>, tensor<1x1x8xf32>) -> tensor<1x4x8xf32>
  %hidden = tosa.clamp %biased {min_val = 0.0 : f32, max_val = 3.40282347E+38 : f32}
      : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  %logits = tosa.matmul %hidden, %w2, %zero, %zero
      : (tensor<1x4x8xf32>, tensor<1x8x3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x3xf32>
  %largest = tosa.reduce_max %logits {axis = 2 : i32} : (tensor<1x4x3xf32>) -> tensor<1x4x1xf32>
  %shifted = tosa.sub %logits, %largest
      : (tensor<1x4x3xf32>, tensor<1x4x1xf32>) -> tensor<1x4x3xf32>
  %odds = tosa.exp %shifted : (tensor<1x4x3xf32>) -> tensor<1x4x3xf32>
  %sum = tosa.reduce_sum %odds {axis = 2 : i32} : (tensor<1x4x3xf32>) -> tensor<1x4x1xf32>
  %log_sum = tosa.log %sum : (tensor<1x4x1xf32>) -> tensor<1x4x1xf32>
  %surprise = tosa.sub %log_sum, %shifted
      : (tensor<1x4x1xf32>, tensor<1x4x3xf32>) -> tensor<1x4x3xf32>
  %weighted = tosa.mul %targets, %surprise, %shift
      : (tensor<1x4x3xf32>, tensor<1x4x3xf32>, tensor<1xi8>) -> tensor<1x4x3xf32>
  %flat_shape = tosa.const_shape {values = dense<[12]> : tensor<1xindex>} : () -> !tosa.shape<1>
  %flat = tosa.reshape %weighted, %flat_shape
      : (tensor<1x4x3xf32>, !tosa.shape<1>) -> tensor<12xf32>
  %total = tosa.reduce_sum %flat {axis = 0 : i32} : (tensor<12xf32>) -> tensor<1xf32>
  return %total : tensor<1xf32>
}
