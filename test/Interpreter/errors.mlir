// DEFINE: %{run} = not topos-run %s --engine=interpreter 2>&1

// RUN: %{run} --entry=linalg --input=f32=1 | FileCheck %s --check-prefix=LINALG
func.func @linalg(%x: f32) -> tensor<2xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  // LINALG: errors.mlir:[[@LINE+1]]:8: 'linalg.fill' op cannot be run by the interpreter
  %y = linalg.fill ins(%x : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// RUN: %{run} --entry=assert --input=i1=0 | FileCheck %s --check-prefix=ASSERT
// ASSERT: error: the batch is empty
func.func @assert(%holds: i1) {
  cf.assert %holds, "the batch is empty"
  return
}

// RUN: %{run} --entry=divide --input=i32=0 | FileCheck %s --check-prefix=DIVIDE
// DIVIDE: 'arith.remsi' op divides by zero
func.func @divide(%n: i32) -> i32 {
  %y = arith.remsi %n, %n : i32
  return %y : i32
}

// RUN: %{run} --entry=slice --input=4xf32=0 --input=i64=2 | FileCheck %s --check-prefix=SLICE
// SLICE: 'tensor.extract_slice' op reaches outside axis 0 of 4xf32, from index 2
func.func @slice(%x: tensor<4xf32>, %start: index) -> tensor<2xf32> {
  %y = tensor.extract_slice %x[%start] [2] [2] : tensor<4xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// RUN: %{run} --entry=step --input=i64=0 | FileCheck %s --check-prefix=STEP
// STEP: 'scf.for' op has a step that is not positive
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
