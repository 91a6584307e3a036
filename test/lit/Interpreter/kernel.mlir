// DEFINE: %{run} = topos-run %s --engine=interpreter

// A row's digits are read in order. What needs the total runs once, after them.
// RUN: %{run} --entry=reduce --input=2x3xi32=1,2,3,4,5,6 | FileCheck %s --check-prefix=REDUCE
// REDUCE: 3xi32=1230,7,4560
func.func @reduce(%x: tensor<2x3xi32>) -> tensor<3xi32> {
  %zero = arith.constant 0 : i32
  %ten = arith.constant 10 : i32
  %sevens = arith.constant dense<7> : tensor<3xi32>
  %y = topos_kernel.nest [2, 3] ordered 1 {
    %digit = topos_kernel.load %x[3, 1] : tensor<2x3xi32>
    %held = topos_kernel.carry %zero : i32
    %shifted = arith.muli %held, %ten : i32
    %next = arith.addi %shifted, %digit : i32
    %total = topos_kernel.reduce %held, %next : i32
    %scaled = arith.muli %total, %ten : i32
    %stored = topos_kernel.store %scaled, %sevens[2, 0] : tensor<3xi32>
    topos_kernel.yield %stored : tensor<3xi32>
  } : tensor<3xi32>
  return %y : tensor<3xi32>
}

// A reload sees earlier stores, at a position that is computed after it.
// RUN: %{run} --entry=count --input=4xi64=2,0,2,2 | FileCheck %s --check-prefix=COUNT
// RUN: not %{run} --entry=count --input=4xi64=2,0,3,2 2>&1 | FileCheck %s --check-prefix=OUTSIDE
// COUNT: 3xi32=1,0,3
// OUTSIDE: 'topos_kernel.reload' op position 3 is outside its tensor
func.func @count(%bins: tensor<4xindex>) -> tensor<3xi32> {
  %one = arith.constant 1 : i32
  %zeros = arith.constant dense<0> : tensor<3xi32>
  %y = topos_kernel.nest [4] ordered 1 {
    %held = topos_kernel.reload 0 : i32
    %next = arith.addi %held, %one : i32
    %bin = topos_kernel.load %bins[1] : tensor<4xindex>
    %stored = topos_kernel.store %next, %zeros[0] at %bin : tensor<3xi32>
    topos_kernel.yield %stored : tensor<3xi32>
  } : tensor<3xi32>
  return %y : tensor<3xi32>
}

// Each block writes its own part.
// RUN: %{run} --entry=blocks | FileCheck %s --check-prefix=BLOCKS
// BLOCKS: 6xi64=5,5,5,15,15,15
func.func @blocks() -> tensor<6xindex> {
  %empty = tensor.empty() : tensor<6xindex>
  %y = topos_kernel.launch blocks 3 outs(%empty : tensor<6xindex>) {
  ^body(%block: index, %output: tensor<6xindex>):
    %part = topos_kernel.nest [2] {
      %value = topos_kernel.index [10] + 5
      %stored = topos_kernel.store %value, %output[3] at %block : tensor<6xindex>
      topos_kernel.yield %stored : tensor<6xindex>
    } : tensor<6xindex>
    topos_kernel.yield %part : tensor<6xindex>
  } -> tensor<6xindex>
  return %y : tensor<6xindex>
}
