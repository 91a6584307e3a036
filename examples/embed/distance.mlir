// |2 (v² + v)|, in three dialects.
func.func private @distance(%v: tensor<2xf32>) -> f32 {
  %squares = topos.mul %v, %v : tensor<2xf32>
  %empty = tensor.empty() : tensor<2xf32>
  %w = linalg.add ins(%squares, %v : tensor<2xf32>, tensor<2xf32>)
                  outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = tensor.extract %w[%c0] : tensor<2xf32>
  %y = tensor.extract %w[%c1] : tensor<2xf32>
  %p = geo.point %x, %y
  %twice = geo.add %p, %p
  %length = geo.length %twice
  return %length : f32
}

// The distance, its gradient, and its slope along v.
func.func @main(%v: tensor<2xf32>) -> (f32, tensor<2xf32>, f32) {
  %distance, %gradient = topos.grad @distance(%v) wrt [0] : (tensor<2xf32>) -> (f32, tensor<2xf32>)
  %same, %slope = topos.jvp @distance(%v) wrt [0] tangents(%v)
      : (tensor<2xf32>, tensor<2xf32>) -> (f32, f32)
  return %distance, %gradient, %slope : f32, tensor<2xf32>, f32
}
