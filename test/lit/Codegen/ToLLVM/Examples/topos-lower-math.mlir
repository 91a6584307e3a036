// A sine of one register becomes a call of glibc's vector library.

// RUN: topos-opt %s --topos-lower-math='target=x86_64-linux-gnu cpu=haswell' | FileCheck %s

func.func @example(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.sin %x : vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK: call @_ZGVdN8v_sinf(%arg0) : (vector<8xf32>) -> vector<8xf32>
