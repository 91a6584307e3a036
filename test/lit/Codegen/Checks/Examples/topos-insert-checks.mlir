// Nothing is known of the index, so it is compared with the extent first.

// RUN: topos-opt %s --topos-insert-checks | FileCheck %s

func.func @example(%x: tensor<8xf32>, %i: index) -> f32 {
  %element = tensor.extract %x[%i] : tensor<8xf32>
  return %element : f32
}

// CHECK: %0 = arith.cmpi ult, %arg1, %c8 : index
// CHECK: cf.assert %0, "{{.*}}'tensor.extract' op {{.*}}"
// CHECK: tensor.extract %arg0[%arg1]
