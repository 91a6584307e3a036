// No planner would choose these schedules, and the emitters follow them all the same.

// RUN: topos-opt %s --topos-group --topos-assign-buffers --topos-emit-kernels | FileCheck %s

// CHECK-LABEL: func.func @two_lanes
// CHECK: topos_kernel.call @[[TWO_LANES:kernel.[0-9]+]] tasks 3(
func.func @two_lanes(%in: tensor<60xf32>, %out: tensor<60xf32>) -> tensor<60xf32> {
  %0 = topos_kernel.nest [60] tile<loop = 0, width = 2> tasks<loops = [0], sizes = [20]> {
    %x = topos_kernel.load %in[1] : tensor<60xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<60xf32>
    topos_kernel.yield %stored : tensor<60xf32>
  } : tensor<60xf32>
  return %0 : tensor<60xf32>
}

// CHECK-LABEL: func.func @equal_schedule
// CHECK: topos_kernel.call @[[TWO_LANES]] tasks 3(
func.func @equal_schedule(%in: tensor<60xf32>, %out: tensor<60xf32>) -> tensor<60xf32> {
  %0 = topos_kernel.nest [60] tile<loop = 0, width = 2> tasks<loops = [0], sizes = [20]> {
    %x = topos_kernel.load %in[1] : tensor<60xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<60xf32>
    topos_kernel.yield %stored : tensor<60xf32>
  } : tensor<60xf32>
  return %0 : tensor<60xf32>
}

// CHECK-LABEL: func.func @scalars
// CHECK: topos_kernel.call @[[SCALARS:kernel.[0-9]+]] tasks 1(
func.func @scalars(%in: tensor<60xf32>, %out: tensor<60xf32>) -> tensor<60xf32> {
  %0 = topos_kernel.nest [60] tile<> tasks<> {
    %x = topos_kernel.load %in[1] : tensor<60xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<60xf32>
    topos_kernel.yield %stored : tensor<60xf32>
  } : tensor<60xf32>
  return %0 : tensor<60xf32>
}

// CHECK-LABEL: func.func @gathered
// CHECK: topos_kernel.call @[[GATHERED:kernel.[0-9]+]]
func.func @gathered(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8> tasks<> {
    %x = topos_kernel.load %in[1, 8] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @transposed
// CHECK: topos_kernel.call @[[TRANSPOSED:kernel.[0-9]+]]
func.func @transposed(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8, row_loop = 0, rows = 8> tasks<> {
    %x = topos_kernel.load %in[1, 8] transposed : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @in_place
// CHECK: topos_kernel.call @[[IN_PLACE:kernel.[0-9]+]] tasks 2(
func.func @in_place(%a: tensor<60xf32>, %b: tensor<40xf32>, %c: tensor<24xf32>)
    -> tensor<24xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [6, 4, 10] ordered 1
      tile<loop = 1, width = 4, row_loop = 0, rows = 3> tasks<loops = [0], sizes = [3]>
      products<depth_loops = [2], band = 3> {
    %x = topos_kernel.load %a[10, 0, 1] : tensor<60xf32>
    %y = topos_kernel.load %b[0, 1, 4] : tensor<40xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[4, 1, 0] : tensor<24xf32>
    topos_kernel.yield %stored : tensor<24xf32>
  } : tensor<24xf32>
  return %0 : tensor<24xf32>
}

// CHECK-LABEL: func.func @packed
// CHECK: topos_kernel.call @[[PACKED:kernel.[0-9]+]] tasks 1(
func.func @packed(%a: tensor<60xf32>, %b: tensor<40xf32>, %c: tensor<24xf32>)
    -> tensor<24xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [6, 4, 10] ordered 1
      tile<loop = 1, width = 2, vectors = 2, row_loop = 0> tasks<>
      products<depth_loops = [2], fma = true, packs_b = true> {
    %x = topos_kernel.load %a[10, 0, 1] : tensor<60xf32>
    %y = topos_kernel.load %b[0, 1, 4] : tensor<40xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[4, 1, 0] : tensor<24xf32>
    topos_kernel.yield %stored : tensor<24xf32>
  } : tensor<24xf32>
  return %0 : tensor<24xf32>
}

// CHECK: func.func private @[[TWO_LANES]](
// CHECK: affine.for %{{.+}} = 0 to 20 step 2
// CHECK: math.exp {{.*}} : vector<2xf32>

// CHECK: func.func private @[[SCALARS]](
// CHECK: math.exp {{.*}} : f32

// CHECK: func.func private @[[GATHERED]](
// CHECK: vector.gather

// CHECK: func.func private @[[TRANSPOSED]](
// CHECK-NOT: vector.gather
// CHECK: vector.shuffle

// CHECK: func.func private @[[IN_PLACE]]({{.*}}scratch_bytes = 0
// CHECK: = 0 to 10 iter_args({{.*}}) -> (vector<4xf32>, vector<4xf32>, vector<4xf32>)
// CHECK-NOT: math.fma

// A panel of 10 steps by 16 bytes takes three cache lines.
// CHECK: func.func private @[[PACKED]]({{.*}}scratch_bytes = 192
// CHECK: = 0 to 10 iter_args({{.*}}) -> (vector<2xf32>, vector<2xf32>)
// CHECK: math.fma
