// RUN: topos-opt %s --topos-plan-workspace --canonicalize | FileCheck %s
// RUN: topos-opt %s --topos-plan-workspace --topos-release-buffers | FileCheck %s --check-prefix=FREE

// The third temporary takes the place of the first.
// CHECK-LABEL: @reuse
// CHECK-SAME: %[[SPACE:[a-z0-9]+]]: memref<256xi8> {topos_kernel.workspace}
// CHECK: memref.view %[[SPACE]][%c0]
// CHECK: memref.view %[[SPACE]][%c128]
// CHECK: memref.view %[[SPACE]][%c0]
func.func @reuse(%x: memref<20xf32>) {
  %a = memref.alloc() : memref<20xf32>
  %b = memref.alloc() : memref<20xf32>
  %c = memref.alloc() : memref<20xf32>
  memref.copy %x, %a : memref<20xf32> to memref<20xf32>
  memref.copy %a, %b : memref<20xf32> to memref<20xf32>
  memref.copy %b, %c : memref<20xf32> to memref<20xf32>
  memref.copy %c, %x : memref<20xf32> to memref<20xf32>
  return
}

// The next iteration reads %a again, so %b must not overwrite it.
// CHECK-LABEL: @lives_through_a_loop
// CHECK-SAME: memref<128xi8> {topos_kernel.workspace}
func.func @lives_through_a_loop(%x: memref<16xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<16xf32>
  memref.copy %x, %a : memref<16xf32> to memref<16xf32>
  scf.for %i = %c0 to %n step %c1 {
    memref.copy %a, %x : memref<16xf32> to memref<16xf32>
    %b = memref.alloc() : memref<16xf32>
    memref.copy %x, %b : memref<16xf32> to memref<16xf32>
    memref.copy %b, %x : memref<16xf32> to memref<16xf32>
  }
  return
}

// Two buffers of 4 n bytes that are never live together take 4 n in all, with n
// rounded up to a multiple of 64.
// CHECK-LABEL: @sized_on_entry
// CHECK-NOT: topos_kernel.workspace
// CHECK: %[[LINES:.+]] = arith.divui %{{.+}}, %c64
// CHECK: arith.muli %[[LINES]], %c256
// CHECK: %[[ALL:.+]] = topos_kernel.reserve
// CHECK-COUNT-2: memref.view %[[ALL]][%c0][%arg1]
// FREE-LABEL: @sized_on_entry
// FREE-NOT: memref.dealloc
func.func @sized_on_entry(%x: memref<?xf32>, %n: index) {
  %a = memref.alloc(%n) : memref<?xf32>
  memref.copy %a, %x : memref<?xf32> to memref<?xf32>
  %b = memref.alloc(%n) : memref<?xf32>
  memref.copy %b, %x : memref<?xf32> to memref<?xf32>
  return
}

// The condition may be what keeps the size small.
// CHECK-LABEL: @sized_in_a_branch
// CHECK-NOT: topos_kernel
// FREE-LABEL: @sized_in_a_branch
func.func @sized_in_a_branch(%x: memref<?xf32>, %n: index, %is_small: i1) {
  scf.if %is_small {
    %a = memref.alloc(%n) : memref<?xf32>
    memref.copy %a, %x : memref<?xf32> to memref<?xf32>
  }
  return
}

// Rows of whole cache lines need no rounding, whatever the rank.
// CHECK-LABEL: @large_rows
// CHECK-NOT: arith.divui
// CHECK: arith.muli %{{.+}}, %c4096 : index
// CHECK: topos_kernel.reserve
func.func @large_rows(%value: f32, %n: index) {
  %a = memref.alloc(%n) : memref<?x2x2x2x2x2x2x16xf32>
  linalg.fill ins(%value : f32) outs(%a : memref<?x2x2x2x2x2x2x16xf32>)
  return
}

// CHECK-LABEL: @sized_at_run_time
// CHECK-NOT: topos_kernel
// FREE-LABEL: @sized_at_run_time
// FREE: %[[A:.+]] = memref.alloc
// FREE: memref.dealloc %[[A]]
func.func @sized_at_run_time(%x: memref<?xf32>, %size: memref<index>) {
  %n = memref.load %size[] : memref<index>
  %a = memref.alloc(%n) : memref<?xf32>
  memref.copy %a, %x : memref<?xf32> to memref<?xf32>
  return
}

// In the order in which they come, %kept would lie behind %early, in whose gap
// %late does not fit. Only 320 bytes are ever live.
// CHECK-LABEL: @largest_first
// CHECK-SAME: memref<320xi8> {topos_kernel.workspace}
func.func @largest_first(%value: i8) {
  %early = memref.alloc() : memref<128xi8>
  %kept = memref.alloc() : memref<64xi8>
  %late = memref.alloc() : memref<256xi8>
  linalg.fill ins(%value : i8) outs(%early : memref<128xi8>)
  linalg.fill ins(%value : i8) outs(%kept : memref<64xi8>)
  linalg.fill ins(%value : i8) outs(%early : memref<128xi8>)
  linalg.fill ins(%value : i8) outs(%late : memref<256xi8>)
  linalg.fill ins(%value : i8) outs(%kept : memref<64xi8>)
  return
}
