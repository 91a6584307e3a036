// The functions that the tests of exported libraries and of the C API compile.

// Adds the chosen rows of the table to a running total, and sums the result.
func.func @lookup(%total: tensor<2x3xf32> {topos.parameter = "total"},
                  %table: tensor<4x3xf32> {topos.parameter = "embedding.table"},
                  %rows: tensor<2xi32>) -> (tensor<2x3xf32> {topos.in_place = 0}, tensor<f32>) {
  %s = topos.selection %rows vocab 4 : tensor<2xi32> -> !topos.selection<2x4>
  %picked = topos.gather %table, %s : tensor<4x3xf32>, !topos.selection<2x4> -> tensor<2x3xf32>
  %next = topos.add %total, %picked : tensor<2x3xf32>
  %sum = topos.sum %next : tensor<2x3xf32> -> tensor<f32>
  return %next, %sum : tensor<2x3xf32>, tensor<f32>
}

func.func @cube(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = topos.matmul %x, %x : tensor<?x?xf32>, tensor<?x?xf32> -> tensor<?x?xf32>
  %z = topos.matmul %y, %x : tensor<?x?xf32>, tensor<?x?xf32> -> tensor<?x?xf32>
  return %z : tensor<?x?xf32>
}
