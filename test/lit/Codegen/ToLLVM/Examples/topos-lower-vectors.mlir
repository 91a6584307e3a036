// A transfer of two rows becomes two loads, and a sum over them two additions.

// RUN: topos-opt %s --topos-lower-vectors | FileCheck %s

func.func @example(%x: memref<2x4xf32>, %start: vector<4xf32>) -> vector<4xf32> {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %rows = vector.transfer_read %x[%c0, %c0], %pad {in_bounds = [true, true]}
      : memref<2x4xf32>, vector<2x4xf32>
  %sum = vector.multi_reduction <add>, %rows, %start [0] : vector<2x4xf32> to vector<4xf32>
  return %sum : vector<4xf32>
}

// CHECK:      vector.load %arg0[%c0, %c0] : memref<2x4xf32>, vector<4xf32>
// CHECK:      vector.load %arg0[%{{.*}}, %c0] : memref<2x4xf32>, vector<4xf32>
// CHECK:      arith.addf %arg1, %{{.*}} : vector<4xf32>
// CHECK:      arith.addf {{.*}} : vector<4xf32>
