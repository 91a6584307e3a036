// The mlp workload's loss as another compiler would hand it over: named linalg ops on tensors.

#rows = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#all = affine_map<(i, j) -> ()>

func.func private @loss(
    %w0: tensor<784x512xf32>, %b0: tensor<512xf32>,
    %w1: tensor<512x256xf32>, %b1: tensor<256xf32>,
    %w2: tensor<256x10xf32>, %b2: tensor<10xf32>,
    %x0: tensor<?x784xf32>, %labels: tensor<?xi32>) -> tensor<f32> {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %x0, %first : tensor<?x784xf32>
  %empty0 = tensor.empty(%batch) : tensor<?x512xf32>
  %bias0 = linalg.broadcast ins(%b0 : tensor<512xf32>) outs(%empty0 : tensor<?x512xf32>) dimensions = [0]
  %y0 = linalg.matmul ins(%x0, %w0 : tensor<?x784xf32>, tensor<784x512xf32>)
      outs(%bias0 : tensor<?x512xf32>) -> tensor<?x512xf32>
  %zeros0 = tensor.splat %zero[%batch] : tensor<?x512xf32>
  %x1 = linalg.max ins(%y0, %zeros0 : tensor<?x512xf32>, tensor<?x512xf32>)
      outs(%empty0 : tensor<?x512xf32>) -> tensor<?x512xf32>

  %empty1 = tensor.empty(%batch) : tensor<?x256xf32>
  %bias1 = linalg.broadcast ins(%b1 : tensor<256xf32>) outs(%empty1 : tensor<?x256xf32>) dimensions = [0]
  %y1 = linalg.matmul ins(%x1, %w1 : tensor<?x512xf32>, tensor<512x256xf32>)
      outs(%bias1 : tensor<?x256xf32>) -> tensor<?x256xf32>
  %zeros1 = tensor.splat %zero[%batch] : tensor<?x256xf32>
  %x2 = linalg.max ins(%y1, %zeros1 : tensor<?x256xf32>, tensor<?x256xf32>)
      outs(%empty1 : tensor<?x256xf32>) -> tensor<?x256xf32>

  %empty2 = tensor.empty(%batch) : tensor<?x10xf32>
  %bias2 = linalg.broadcast ins(%b2 : tensor<10xf32>) outs(%empty2 : tensor<?x10xf32>) dimensions = [0]
  %y2 = linalg.matmul ins(%x2, %w2 : tensor<?x256xf32>, tensor<256x10xf32>)
      outs(%bias2 : tensor<?x10xf32>) -> tensor<?x10xf32>

  %p = linalg.softmax dimension(1) ins(%y2 : tensor<?x10xf32>) outs(%empty2 : tensor<?x10xf32>) -> tensor<?x10xf32>
  %count = arith.index_cast %batch : index to i32
  %examples = arith.sitofp %count : i32 to f32
  %minus_one = arith.constant -1.0 : f32
  %weight = arith.divf %minus_one, %examples : f32
  %start = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.generic {indexing_maps = [#rows, #row, #all], iterator_types = ["reduction", "reduction"]}
      ins(%p, %labels : tensor<?x10xf32>, tensor<?xi32>) outs(%start : tensor<f32>) {
  ^bb0(%probability: f32, %label: i32, %total: f32):
    %j = linalg.index 1 : index
    %class = arith.index_cast %j : index to i32
    %is_label = arith.cmpi eq, %class, %label : i32
    %log = math.log %probability : f32
    %weighted = arith.mulf %log, %weight : f32
    %term = arith.select %is_label, %weighted, %zero : f32
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  } -> tensor<f32>
  return %loss : tensor<f32>
}

func.func @main(
    %w0: tensor<784x512xf32>, %b0: tensor<512xf32>,
    %w1: tensor<512x256xf32>, %b1: tensor<256xf32>,
    %w2: tensor<256x10xf32>, %b2: tensor<10xf32>,
    %x: tensor<?x784xf32>, %labels: tensor<?xi32>)
    -> (tensor<f32>, tensor<784x512xf32>, tensor<512xf32>,
        tensor<512x256xf32>, tensor<256xf32>, tensor<256x10xf32>, tensor<10xf32>) {
  %r:7 = topos.grad @loss(%w0, %b0, %w1, %b1, %w2, %b2, %x, %labels) wrt [0, 1, 2, 3, 4, 5]
    : (tensor<784x512xf32>, tensor<512xf32>, tensor<512x256xf32>, tensor<256xf32>,
        tensor<256x10xf32>, tensor<10xf32>, tensor<?x784xf32>, tensor<?xi32>)
    -> (tensor<f32>, tensor<784x512xf32>, tensor<512xf32>,
        tensor<512x256xf32>, tensor<256xf32>, tensor<256x10xf32>, tensor<10xf32>)
  return %r#0, %r#1, %r#2, %r#3, %r#4, %r#5, %r#6
    : tensor<f32>, tensor<784x512xf32>, tensor<512xf32>,
        tensor<512x256xf32>, tensor<256xf32>, tensor<256x10xf32>, tensor<10xf32>
}
