// Two padded convolutions, with max pooling and average pooling.
func.func @f(%x: tensor<2x16x16x2xf32>,
             %w1: tensor<3x3x3x2xf32>,
             %b1: tensor<3xf32>,
             %w2: tensor<4x3x3x3xf32>,
             %b2: tensor<4xf32>) -> tensor<1xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %first = tosa.conv2d %x, %w1, %b1, %zero, %zero {acc_type = f32, dilation = array<i64: 1, 1>,
      pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (tensor<2x16x16x2xf32>, tensor<3x3x3x2xf32>, tensor<3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x16x16x3xf32>
  %squashed = tosa.tanh %first : (tensor<2x16x16x3xf32>) -> tensor<2x16x16x3xf32>
  %hidden = tosa.max_pool2d %squashed {kernel = array<i64: 2, 2>,
      pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
      : (tensor<2x16x16x3xf32>) -> tensor<2x8x8x3xf32>
  %second = tosa.conv2d %hidden, %w2, %b2, %zero, %zero {acc_type = f32, dilation = array<i64: 1, 1>,
      pad = array<i64: 1, 0, 1, 0>, stride = array<i64: 2, 2>}
      : (tensor<2x8x8x3xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x4x4xf32>
  %gated = tosa.sigmoid %second : (tensor<2x4x4x4xf32>) -> tensor<2x4x4x4xf32>
  %pooled = tosa.avg_pool2d %gated, %zero, %zero {acc_type = f32, kernel = array<i64: 2, 2>,
      pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
      : (tensor<2x4x4x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x2x2x4xf32>
  %squared = tosa.mul %pooled, %pooled, %shift
      : (tensor<2x2x2x4xf32>, tensor<2x2x2x4xf32>, tensor<1xi8>) -> tensor<2x2x2x4xf32>
  %flat_shape = tosa.const_shape {values = dense<[32]> : tensor<1xindex>} : () -> !tosa.shape<1>
  %flat = tosa.reshape %squared, %flat_shape
      : (tensor<2x2x2x4xf32>, !tosa.shape<1>) -> tensor<32xf32>
  %total = tosa.reduce_sum %flat {axis = 0 : i32} : (tensor<32xf32>) -> tensor<1xf32>
  return %total : tensor<1xf32>
}
