// Functions that are exported for all sizes.

// Adds tanh(x w) w^T to a running total, and gives the hidden layer as one row.
func.func @layer(%w: tensor<3x40xf32> {topos.parameter = "w"},
                 %total: tensor<?x3xf32> {topos.extents = ["batch", ""]} loc("total"),
                 %x: tensor<?x3xf32> {topos.extents = ["batch", ""]} loc("x"))
    -> (tensor<?x3xf32> {topos.in_place = 1}, tensor<?xf32>) {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %x, %first : tensor<?x3xf32>
  %zeros = tensor.splat %zero[%batch] : tensor<?x40xf32>
  %z = linalg.matmul ins(%x, %w : tensor<?x3xf32>, tensor<3x40xf32>)
      outs(%zeros : tensor<?x40xf32>) -> tensor<?x40xf32>
  %hidden = math.tanh %z : tensor<?x40xf32>
  %empty = tensor.empty() : tensor<40x3xf32>
  %back = linalg.transpose ins(%w : tensor<3x40xf32>) outs(%empty : tensor<40x3xf32>)
      permutation = [1, 0]
  %next = linalg.matmul ins(%hidden, %back : tensor<?x40xf32>, tensor<40x3xf32>)
      outs(%total : tensor<?x3xf32>) -> tensor<?x3xf32>
  %row = tensor.collapse_shape %hidden [[0, 1]] : tensor<?x40xf32> into tensor<?xf32>
  return %next, %row : tensor<?x3xf32>, tensor<?xf32>
}

// All but the first element, and all but the first two if there are as many.
func.func @tails(%x: tensor<?xf32> {topos.extents = ["n"]}) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %most = arith.subi %n, %c1 : index
  %tail = tensor.extract_slice %x[1] [%most] [1] : tensor<?xf32> to tensor<?xf32>
  %start = arith.minsi %n, %c2 : index
  %rest = arith.subi %n, %start : index
  %shorter = tensor.extract_slice %x[%start] [%rest] [1] : tensor<?xf32> to tensor<?xf32>
  return %tail, %shorter : tensor<?xf32>, tensor<?xf32>
}

// The product of each x with each y, as a row and as a matrix.
func.func @outer(%x: tensor<?x1xf32>, %y: tensor<1x?xf32>) -> (tensor<?xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x1xf32>
  %n = tensor.dim %y, %c1 : tensor<1x?xf32>
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?xf32>
  %z = linalg.matmul ins(%x, %y : tensor<?x1xf32>, tensor<1x?xf32>)
      outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  %row = tensor.collapse_shape %z [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  return %row, %z : tensor<?xf32>, tensor<?x?xf32>
}

// What a branch, a counted loop and a while loop make of x, and x itself.
func.func @paths(%x: tensor<?xf32>, %count: i32)
    -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %any = arith.cmpi sgt, %count, %c0 : i32
  %chosen = scf.if %any -> tensor<?xf32> {
    %negated = arith.negf %x : tensor<?xf32>
    scf.yield %negated : tensor<?xf32>
  } else {
    scf.yield %x : tensor<?xf32>
  }
  %summed = scf.for %i = %c0 to %count step %c1 iter_args(%y = %x) -> tensor<?xf32> : i32 {
    %next = arith.addf %y, %x : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  %doubled:2 = scf.while (%y = %x, %i = %c0) : (tensor<?xf32>, i32) -> (tensor<?xf32>, i32) {
    %more = arith.cmpi slt, %i, %count : i32
    scf.condition(%more) %y, %i : tensor<?xf32>, i32
  } do {
  ^bb0(%y: tensor<?xf32>, %i: i32):
    %next = arith.addf %y, %y : tensor<?xf32>
    %j = arith.addi %i, %c1 : i32
    scf.yield %next, %j : tensor<?xf32>, i32
  }
  return %chosen, %summed, %doubled#0, %x
      : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}

// Adds x to itself three times, and gives that as one row.
func.func @multiples(%x: tensor<?x?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %sum = scf.for %i = %c0 to %c3 step %c1 iter_args(%y = %x) -> tensor<?x?xf32> {
    %next = arith.addf %y, %x : tensor<?x?xf32>
    scf.yield %next : tensor<?x?xf32>
  }
  %row = tensor.collapse_shape %sum [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  return %row : tensor<?xf32>
}

// y * x^count by each kind of loop. What a trip computes has the extent of x.
func.func @powers(%x: tensor<?xf32> {topos.extents = ["n"]},
                  %y: tensor<?xf32> {topos.extents = ["n"]}, %count: i32)
    -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %counted = scf.for %i = %c0 to %count step %c1 iter_args(%z = %y) -> tensor<?xf32> : i32 {
    %next = arith.mulf %z, %x : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  %tested:2 = scf.while (%z = %y, %i = %c0) : (tensor<?xf32>, i32) -> (tensor<?xf32>, i32) {
    %more = arith.cmpi slt, %i, %count : i32
    scf.condition(%more) %z, %i : tensor<?xf32>, i32
  } do {
  ^bb0(%z: tensor<?xf32>, %i: i32):
    %next = arith.mulf %z, %x : tensor<?xf32>
    %j = arith.addi %i, %c1 : i32
    scf.yield %next, %j : tensor<?xf32>, i32
  }
  return %counted, %tested#0 : tensor<?xf32>, tensor<?xf32>
}

func.func @head(%x: tensor<?xf32>, %length: index) -> tensor<?xf32> {
  %head = tensor.extract_slice %x[0] [%length] [1] : tensor<?xf32> to tensor<?xf32>
  return %head : tensor<?xf32>
}
