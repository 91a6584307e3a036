// A 784-512-256-10 network on batches of 100, and one step of gradient descent on it.

!images = tensor<100x784xui8>
!labels = tensor<100xi32>
!scores = tensor<100x10xf32>
!w1 = tensor<784x512xf32>
!b1 = tensor<512xf32>
!w2 = tensor<512x256xf32>
!b2 = tensor<256xf32>
!w3 = tensor<256x10xf32>
!b3 = tensor<10xf32>

func.func @predict(
    %w1: !w1 {topos.parameter = "w1"}, %b1: !b1 {topos.parameter = "b1"},
    %w2: !w2 {topos.parameter = "w2"}, %b2: !b2 {topos.parameter = "b2"},
    %w3: !w3 {topos.parameter = "w3"}, %b3: !b3 {topos.parameter = "b3"},
    %images: !images loc("images")) -> !scores {
  %levels = topos.convert %images : !images -> tensor<100x784xf32>
  %scale = topos.leaf dense<0.00392156863> : tensor<100x784xf32>
  %x0 = topos.mul %levels, %scale : tensor<100x784xf32>

  %product1 = topos.matmul %x0, %w1 : tensor<100x784xf32>, !w1 -> tensor<100x512xf32>
  %bias1 = topos.broadcast_along %b1 axis 0 extent 100 : !b1 -> tensor<100x512xf32>
  %y1 = topos.add %product1, %bias1 : tensor<100x512xf32>
  %zero1 = topos.leaf dense<0.0> : tensor<100x512xf32>
  %x1 = topos.maximum %zero1, %y1 : tensor<100x512xf32>

  %product2 = topos.matmul %x1, %w2 : tensor<100x512xf32>, !w2 -> tensor<100x256xf32>
  %bias2 = topos.broadcast_along %b2 axis 0 extent 100 : !b2 -> tensor<100x256xf32>
  %y2 = topos.add %product2, %bias2 : tensor<100x256xf32>
  %zero2 = topos.leaf dense<0.0> : tensor<100x256xf32>
  %x2 = topos.maximum %zero2, %y2 : tensor<100x256xf32>

  %product3 = topos.matmul %x2, %w3 : tensor<100x256xf32>, !w3 -> !scores
  %bias3 = topos.broadcast_along %b3 axis 0 extent 100 : !b3 -> !scores
  %y3 = topos.add %product3, %bias3 : !scores
  return %y3 : !scores
}

// The mean cross entropy.
func.func private @loss(%w1: !w1, %b1: !b1, %w2: !w2, %b2: !b2, %w3: !w3, %b3: !b3,
                        %images: !images, %labels: !labels) -> tensor<f32> {
  %scores = call @predict(%w1, %b1, %w2, %b2, %w3, %b3, %images)
      : (!w1, !b1, !w2, !b2, !w3, !b3, !images) -> !scores
  %log_p = topos.log_softmax %scores axis 1 : !scores
  %selection = topos.selection %labels vocab 10 : !labels -> !topos.selection<100x10>
  %hot = topos.one_hot %selection : !topos.selection<100x10> -> !scores
  %zero = topos.leaf dense<0.0> : !scores
  %picked = topos.where %hot, %log_p, %zero : !scores
  %total = topos.sum %picked : !scores -> tensor<f32>
  %count = topos.leaf dense<-100.0> : tensor<f32>
  %loss = topos.div %total, %count : tensor<f32>
  return %loss : tensor<f32>
}

// Updates the parameters in place and returns the loss. Seeding the backward sweep with the rate
// gives gradients that are already scaled by it.
func.func @step(
    %w1: !w1 {topos.parameter = "w1"}, %b1: !b1 {topos.parameter = "b1"},
    %w2: !w2 {topos.parameter = "w2"}, %b2: !b2 {topos.parameter = "b2"},
    %w3: !w3 {topos.parameter = "w3"}, %b3: !b3 {topos.parameter = "b3"},
    %images: !images loc("images"), %labels: !labels loc("labels"), %rate: tensor<f32> loc("rate"))
    -> (!w1 {topos.in_place = 0}, !b1 {topos.in_place = 1},
        !w2 {topos.in_place = 2}, !b2 {topos.in_place = 3},
        !w3 {topos.in_place = 4}, !b3 {topos.in_place = 5}, tensor<f32>) {
  %loss, %change:6 = topos.vjp @loss(%w1, %b1, %w2, %b2, %w3, %b3, %images, %labels)
      wrt [0, 1, 2, 3, 4, 5] seeds(%rate)
      : (!w1, !b1, !w2, !b2, !w3, !b3, !images, !labels, tensor<f32>)
      -> (tensor<f32>, !w1, !b1, !w2, !b2, !w3, !b3)
  %next_w1 = topos.sub %w1, %change#0 : !w1
  %next_b1 = topos.sub %b1, %change#1 : !b1
  %next_w2 = topos.sub %w2, %change#2 : !w2
  %next_b2 = topos.sub %b2, %change#3 : !b2
  %next_w3 = topos.sub %w3, %change#4 : !w3
  %next_b3 = topos.sub %b3, %change#5 : !b3
  return %next_w1, %next_b1, %next_w2, %next_b2, %next_w3, %next_b3, %loss
      : !w1, !b1, !w2, !b2, !w3, !b3, tensor<f32>
}
