// The decomposition of linalg.softmax adds in bf16, where a sum of ones stops at 256.

// RUN: topos-run %s --input=1024xbf16=3 --numerics=exact --check | FileCheck %s
// CHECK: f32=0.0009765625{{$}}

func.func @main(%x: tensor<1024xbf16>) -> f32 {
  %c0 = arith.constant 0 : index
  %0 = linalg.softmax dimension(0) ins(%x : tensor<1024xbf16>) outs(%x : tensor<1024xbf16>)
      -> tensor<1024xbf16>
  %1 = tensor.extract %0[%c0] : tensor<1024xbf16>
  %2 = arith.extf %1 : bf16 to f32
  return %2 : f32
}
