// IndexCastOfIndexCast and IndexCastUIOfIndexCastUI drop a truncation.

// RUN: topos-run %s --input=index=98305 --numerics=exact --check | FileCheck %s
// CHECK: i64=-32767{{$}}
// CHECK: i64=32769{{$}}

func.func @main(%i: index) -> (index, index) {
  %0 = arith.index_cast %i : index to i16
  %1 = arith.index_cast %0 : i16 to index
  %2 = arith.index_castui %i : index to i16
  %3 = arith.index_castui %2 : i16 to index
  return %1, %3 : index, index
}
