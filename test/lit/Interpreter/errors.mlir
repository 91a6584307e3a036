// DEFINE: %{run} = not topos-run %s --engine=interpreter 2>&1

// RUN: %{run} --entry=foreign --input=f32=1 | FileCheck %s --check-prefix=FOREIGN
func.func @foreign(%x: f32) -> f32 {
  // FOREIGN: errors.mlir:[[@LINE+1]]:8: 'spirv.FNegate' op cannot be run by the interpreter
  %y = spirv.FNegate %x : f32
  return %y : f32
}

// RUN: %{run} --entry=external --input=f32=1 | FileCheck %s --check-prefix=EXTERNAL
// EXTERNAL: @unknown has no body
func.func @external(%x: f32) -> f32 {
  %y = call @unknown(%x) : (f32) -> f32
  return %y : f32
}
func.func private @unknown(f32) -> f32

// RUN: %{run} --entry=assert --input=i1=0 | FileCheck %s --check-prefix=ASSERT
// ASSERT: error: the batch is empty
func.func @assert(%holds: i1) {
  cf.assert %holds, "the batch is empty"
  return
}

// RUN: %{run} --entry=braces --input=i32=7 | FileCheck %s --check-prefix=BRACES
// BRACES: a{}.mlir:1:1: 'gather' op index 7 is too large
func.func @braces(%i: i32) {
  %end = arith.constant 5 : i32
  %fits = arith.cmpi ult, %i, %end : i32
  cf.assert %fits, "a{}.mlir:1:1: 'gather' op index {} is too large"
  return
}

// RUN: %{run} --entry=divide --input=i32=0 | FileCheck %s --check-prefix=DIVIDE
// DIVIDE: 'arith.remsi' op divides by zero
func.func @divide(%n: i32) -> i32 {
  %y = arith.remsi %n, %n : i32
  return %y : i32
}

// RUN: %{run} --entry=slice --input=4xf32=0 --input=i64=2 | FileCheck %s --check-prefix=SLICE
// SLICE: 'tensor.extract_slice' op index 4 is outside axis 0
func.func @slice(%x: tensor<4xf32>, %start: index) -> tensor<2xf32> {
  %y = tensor.extract_slice %x[%start] [2] [2] : tensor<4xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// RUN: %{run} --entry=step --input=i64=0 | FileCheck %s --check-prefix=STEP
// STEP: 'scf.for' op step 0 is not positive
func.func @step(%step: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %c1 step %step {
  }
  return
}

// RUN: %{run} --entry=huge --input=f32=0 | FileCheck %s --check-prefix=HUGE
// HUGE: cannot allocate 4000000000000000000 bytes
func.func @huge(%x: tensor<f32>) -> tensor<*xf32> {
  %y = topos.broadcast %x shape [1000000000, 1000000000] : tensor<f32> -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// RUN: %{run} --entry=recursion | FileCheck %s --check-prefix=RECURSION
// RECURSION: @recursion calls itself
func.func @recursion() {
  call @recursion() : () -> ()
  return
}

// An op fails even if its result is unused.
// RUN: %{run} --entry=element --input=2x3xf32=0 --input=index=-1 | FileCheck %s --check-prefix=ELEMENT
func.func @element(%x: tensor<2x3xf32>, %j: index) {
  %c1 = arith.constant 1 : index
  // ELEMENT: errors.mlir:[[@LINE+1]]:8: 'tensor.extract' op index -1 is outside axis 1
  %y = tensor.extract %x[%c1, %j] : tensor<2x3xf32>
  return
}

// RUN: %{run} --entry=quotient --input=i8=-128 --input=i8=-1 | FileCheck %s --check-prefix=QUOTIENT
// QUOTIENT: 'arith.floordivsi' op overflows in dividing -128 by -1
func.func @quotient(%a: i8, %b: i8) -> i8 {
  %remainder = arith.remsi %a, %b : i8
  %y = arith.floordivsi %a, %b : i8
  return %y : i8
}

// RUN: %{run} --entry=window --input=index=-2 | FileCheck %s --check-prefix=SIZE
// RUN: %{run} --entry=window --input=index=3 | FileCheck %s --check-prefix=WINDOW
// RUN: %{run} --entry=window --input=index=5 | FileCheck %s --check-prefix=EXTENT
// SIZE: 'tensor.splat' op size -2 is negative
// WINDOW: 'linalg.conv_1d' op index 3 is outside axis 0
// EXTENT: 'linalg.dot' op extent 2 does not fit axis 0
func.func @window(%n: index) {
  %one = arith.constant 1.0 : f32
  %x = tensor.splat %one[%n] : tensor<?xf32>
  %filter = tensor.splat %one : tensor<2xf32>
  %three = tensor.splat %one : tensor<3xf32>
  %y = linalg.conv_1d ins(%x, %filter : tensor<?xf32>, tensor<2xf32>)
      outs(%three : tensor<3xf32>) -> tensor<3xf32>
  %total = tensor.splat %one : tensor<f32>
  %z = linalg.dot ins(%x, %filter : tensor<?xf32>, tensor<2xf32>)
      outs(%total : tensor<f32>) -> tensor<f32>
  return
}

// RUN: %{run} --entry=twice --input=2xf32=0 --input=index=0 | FileCheck %s --check-prefix=TWICE
// TWICE: 'tensor.insert_slice' op stride 0 would write an element twice
func.func @twice(%x: tensor<2xf32>, %step: index) -> tensor<2xf32> {
  %y = tensor.insert_slice %x into %x[0] [2] [%step] : tensor<2xf32> into tensor<2xf32>
  return %y : tensor<2xf32>
}

// RUN: %{run} --entry=raw --input=index=2 | FileCheck %s --check-prefix=RAW
// RAW: 'memref.reinterpret_cast' op position 4 is outside the buffer
func.func @raw(%stride: index) {
  %buffer = memref.alloc() : memref<4xf32>
  %view = memref.reinterpret_cast %buffer to offset: [0], sizes: [3], strides: [%stride]
      : memref<4xf32> to memref<3xf32, strided<[?]>>
  return
}
