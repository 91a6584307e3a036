// The lowering of scf.index_switch compares only 32 bits.

// RUN: topos-run %s --input=index=8589934594 --numerics=exact --check \
// RUN:   | FileCheck %s --check-prefix=WIDE
// WIDE: i8=2{{$}}
// RUN: topos-run %s --input=index=4294967298 --numerics=exact --check \
// RUN:   | FileCheck %s --check-prefix=OTHER
// OTHER: i8=0{{$}}

func.func @main(%key: index) -> i8 {
  %0 = scf.index_switch %key -> i8
  case 2 {
    %narrow = arith.constant 1 : i8
    scf.yield %narrow : i8
  }
  case 8589934594 {
    %wide = arith.constant 2 : i8
    scf.yield %wide : i8
  }
  default {
    %other = arith.constant 0 : i8
    scf.yield %other : i8
  }
  return %0 : i8
}
