// Each input is just beside a tie, which rounding to f32 first would turn into one.
// RUN: topos-run %s --entry=round_once --input=3xf64=1.0039062500001,1.0117187499999,-1e300 \
// RUN:   | FileCheck %s
// CHECK: 3xf64=1.0078125,1.0078125,-inf
func.func @round_once(%x: tensor<3xf64>) -> tensor<3xf64> {
  %0 = arith.truncf %x : tensor<3xf64> to tensor<3xbf16>
  %1 = arith.extf %0 : tensor<3xbf16> to tensor<3xf64>
  return %1 : tensor<3xf64>
}
