// The lowering of arith.truncf only tells LLVM to assume a rounding mode, and sets none.

// RUN: topos-run %s --input=4xf32=2049,-2049,2048.5,1e6 --numerics=exact --check | FileCheck %s
// CHECK: 4xf32=2048,-2050,2048,65504{{$}}
// CHECK: 4xf32=2050,-2048,2050,inf{{$}}
// CHECK: 4xf32=2048,-2048,2048,65504{{$}}
// CHECK: 4xf32=2050,-2050,2048,inf{{$}}

func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %downward = arith.truncf %x downward : tensor<4xf32> to tensor<4xf16>
  %0 = arith.extf %downward : tensor<4xf16> to tensor<4xf32>
  %upward = arith.truncf %x upward : tensor<4xf32> to tensor<4xf16>
  %1 = arith.extf %upward : tensor<4xf16> to tensor<4xf32>
  %toward_zero = arith.truncf %x toward_zero : tensor<4xf32> to tensor<4xf16>
  %2 = arith.extf %toward_zero : tensor<4xf16> to tensor<4xf32>
  %to_nearest_away = arith.truncf %x to_nearest_away : tensor<4xf32> to tensor<4xf16>
  %3 = arith.extf %to_nearest_away : tensor<4xf16> to tensor<4xf32>
  return %0, %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
