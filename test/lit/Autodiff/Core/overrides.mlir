// `topos.detached` and `topos.first_wins` change the derivative of an op, but not its value.

// DEFINE: %{f} =
// DEFINE: %{grad} = topos-opt %s --topos-autodiff=func=%{f} | topos-run - --entry=%{f}_grad

// x * x, with the second factor held constant: the slope is x.
// REDEFINE: %{f} = op
// RUN: %{grad} --input=f32=3 | FileCheck %s --check-prefix=HELD
// REDEFINE: %{f} = call
// RUN: %{grad} --input=f32=3 | FileCheck %s --check-prefix=HELD
// REDEFINE: %{f} = region
// RUN: %{grad} --input=f32=3 | FileCheck %s --check-prefix=HELD
// REDEFINE: %{f} = request
// RUN: %{grad} --input=f32=3 | FileCheck %s --check-prefix=HELD
// HELD:      f32=9
// HELD-NEXT: f32=3
func.func @op(%x: f32) -> f32 {
  %held = math.absf %x {topos.detached} : f32
  %y = arith.mulf %x, %held : f32
  return %y : f32
}

func.func private @same(%x: f32) -> f32 {
  return %x : f32
}

func.func @call(%x: f32) -> f32 {
  %held = call @same(%x) {topos.detached} : (f32) -> f32
  %y = arith.mulf %x, %held : f32
  return %y : f32
}

func.func @request(%x: f32) -> f32 {
  %held, %slope = topos.grad @same(%x) wrt [0] {topos.detached} : (f32) -> (f32, f32)
  %y = arith.mulf %x, %held : f32
  return %y : f32
}

func.func @region(%x: f32) -> f32 {
  %held = scf.execute_region -> f32 {
    scf.yield %x : f32
  } {topos.detached}
  %y = arith.mulf %x, %held : f32
  return %y : f32
}

// REDEFINE: %{f} = tie
// RUN: %{grad} --input=f32=2 --input=f32=2 | FileCheck %s --check-prefix=TIE
// TIE:      f32=2
// TIE-NEXT: f32=1
// TIE-NEXT: f32=0
func.func @tie(%a: f32, %b: f32) -> f32 {
  %y = arith.maximumf %a, %b {topos.first_wins} : f32
  return %y : f32
}

// In a reduction the maximum so far comes first, so the earliest of the ties wins.
// REDEFINE: %{f} = earliest
// RUN: %{grad} --input=4xf32=1,5,5,2 | FileCheck %s --check-prefix=EARLIEST
// EARLIEST: 4xf32=0,1,0,0
func.func @earliest(%x: tensor<4xf32>) -> tensor<f32> {
  %low = arith.constant dense<0xFF800000> : tensor<f32>
  %y = linalg.reduce ins(%x : tensor<4xf32>) outs(%low : tensor<f32>) dimensions = [0]
    (%entry: f32, %held: f32) {
      %largest = arith.maximumf %held, %entry {topos.first_wins} : f32
      linalg.yield %largest : f32
    }
  return %y : tensor<f32>
}

// Each step detaches the sum so far, so only the last entry gets a gradient.
// REDEFINE: %{f} = last
// RUN: %{grad} --input=3xf32=1,2,3 | FileCheck %s --check-prefix=LAST
// LAST: 3xf32=0,0,1
func.func @last(%x: tensor<3xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %nothing = arith.constant 0.0 : f32
  %y = linalg.reduce ins(%x : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    (%entry: f32, %sum: f32) {
      %held = arith.addf %sum, %nothing {topos.detached} : f32
      %next = arith.addf %held, %entry : f32
      linalg.yield %next : f32
    }
  return %y : tensor<f32>
}
