!t = tensor<?xf32>
!view = memref<?xf32, strided<[?], offset: ?>>

func.func private @j0(f64) -> f64
func.func private @choose(i1, f32, f32) -> f32
func.func private @product(f32, f32) -> f32 attributes {topos.custom_vjp = @product_rule}
func.func private @product_rule(f32, f32, f32, f32) -> (f32, f32)
func.func private @cube(!t) -> !t attributes {topos.custom_vjp = @cube_rule}
func.func private @cube_rule(!t, !t, !t) -> !t
func.func private @positive(!t) -> (!t, index)
func.func private @count_to_three(index) -> tensor<3xf32>
func.func private @add_to(!view, !view {bufferization.access = "read"})
    attributes {llvm.emit_c_interface}

func.func @scale(%x: f64) -> f64 {
  %y = call @j0(%x) : (f64) -> f64
  return %y : f64
}

func.func @odd_or_even(%n: i32, %a: f32, %b: f32) -> f32 {
  %odd = arith.trunci %n : i32 to i1
  %y = call @choose(%odd, %a, %b) : (i1, f32, f32) -> f32
  return %y : f32
}

func.func @products(%a: !t, %b: !t) -> !t {
  %y = linalg.map ins(%a, %b : !t, !t) outs(%a : !t) (%p: f32, %q: f32, %old: f32) {
    %r = func.call @product(%p, %q) : (f32, f32) -> f32
    linalg.yield %r : f32
  }
  return %y : !t
}

// The sum of x^9 + x, of which the first term takes two trips.
func.func @power(%x: !t) -> tensor<f32> {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %2 = arith.constant 2 : index
  %y = scf.for %i = %0 to %2 step %1 iter_args(%h = %x) -> !t {
    %next = func.call @cube(%h) : (!t) -> !t
    scf.yield %next : !t
  }
  %z = arith.addf %y, %x : !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%z : !t) outs(%zero : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

func.func @power_and_gradient(%x: !t) -> (tensor<f32>, !t) {
  %y, %dx = topos.grad @power(%x) wrt [0] : (!t) -> (tensor<f32>, !t)
  return %y, %dx : tensor<f32>, !t
}

func.func @positive_in_column(%x: tensor<3x2xf32>) -> (!t, index) {
  %column = tensor.extract_slice %x[0, 1] [3, 1] [1, 1] : tensor<3x2xf32> to tensor<3xf32>
  %any = tensor.cast %column : tensor<3xf32> to !t
  %kept, %dropped = call @positive(%any) : (!t) -> (!t, index)
  return %kept, %dropped : !t, index
}

func.func @count(%n: index) -> tensor<3xf32> {
  %y = call @count_to_three(%n) : (index) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// Adds x to every other element of y, and then doubles those.
func.func @update(%y: memref<4xf32>, %x: !view) {
  %odd = memref.subview %y[1] [2] [2] : memref<4xf32> to memref<2xf32, strided<[2], offset: 1>>
  %view = memref.cast %odd : memref<2xf32, strided<[2], offset: 1>> to !view
  call @add_to(%view, %x) : (!view, !view) -> ()
  call @add_to(%view, %view) : (!view, !view) -> ()
  return
}
