// DEFINE: %{cores} = 2
// DEFINE: %{explain} = topos-opt %s --topos-group --topos-schedule='target=x86_64 cpu=x86-64-v4 cores=%{cores}' \
// DEFINE:   --topos-explain -o %t 2>&1
// RUN: %{explain} | FileCheck %s --check-prefixes=CHECK,FEW
// REDEFINE: %{cores} = 64
// RUN: %{explain} | FileCheck %s --check-prefixes=CHECK,MANY

// A long kernel has several tasks for each core.
// CHECK-LABEL: map 16777216
// FEW: tasks: 64,
// MANY: tasks: 256,
func.func @long_map(%in: tensor<16777216xf32>, %out: tensor<16777216xf32>) -> tensor<16777216xf32> {
  %0 = topos_kernel.nest [16777216] {
    %x = topos_kernel.load %in[1] : tensor<16777216xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<16777216xf32>
    topos_kernel.yield %stored : tensor<16777216xf32>
  } : tensor<16777216xf32>
  return %0 : tensor<16777216xf32>
}

// CHECK-LABEL: contraction 2048x2048x2048
// MANY: tasks: {{[1-9][0-9][0-9]}},
func.func @square(%a: tensor<4194304xf32>, %b: tensor<4194304xf32>, %c: tensor<4194304xf32>)
    -> tensor<4194304xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [2048, 2048, 2048] ordered 1 {
    %x = topos_kernel.load %a[2048, 0, 1] : tensor<4194304xf32>
    %y = topos_kernel.load %b[0, 1, 2048] : tensor<4194304xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[2048, 1, 0] : tensor<4194304xf32>
    topos_kernel.yield %stored : tensor<4194304xf32>
  } : tensor<4194304xf32>
  return %0 : tensor<4194304xf32>
}

// Its columns alone would leave most cores idle.
// CHECK-LABEL: contraction 1024x64x512
// MANY: tasks: {{(6[4-9]|[7-9][0-9]|1[0-9][0-9])}},
func.func @narrow(%a: tensor<524288xf32>, %b: tensor<32768xf32>, %c: tensor<65536xf32>)
    -> tensor<65536xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [1024, 64, 512] ordered 1 {
    %x = topos_kernel.load %a[512, 0, 1] : tensor<524288xf32>
    %y = topos_kernel.load %b[0, 1, 64] : tensor<32768xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[64, 1, 0] : tensor<65536xf32>
    topos_kernel.yield %stored : tensor<65536xf32>
  } : tensor<65536xf32>
  return %0 : tensor<65536xf32>
}

// CHECK-LABEL: reduction 4096x1024
// MANY: tasks: {{(32|64|128|256)}},
func.func @rows(%in: tensor<4194304xf32>, %out: tensor<4096xf32>) -> tensor<4096xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [4096, 1024] ordered 1 {
    %x = topos_kernel.load %in[1024, 1] : tensor<4194304xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %x : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %out[1, 0] : tensor<4096xf32>
    topos_kernel.yield %stored : tensor<4096xf32>
  } : tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// No number of cores makes a fork worth it here.
// CHECK-LABEL: map 256
// CHECK: tasks: 1{{$}}
func.func @short_map(%in: tensor<256xf32>, %out: tensor<256xf32>) -> tensor<256xf32> {
  %0 = topos_kernel.nest [256] {
    %x = topos_kernel.load %in[1] : tensor<256xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<256xf32>
    topos_kernel.yield %stored : tensor<256xf32>
  } : tensor<256xf32>
  return %0 : tensor<256xf32>
}
