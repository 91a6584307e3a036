// A whole training step copies nothing, allocates nothing, and leaves no op of an earlier stage.
// RUN: topos-opt %s --topos-to-affine | FileCheck %s --implicit-check-not=memref.copy \
// RUN:   --implicit-check-not=memref.alloc --implicit-check-not=linalg. --implicit-check-not=topos.
// RUN: topos-opt %s --topos-to-llvm | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM \
// RUN:   --implicit-check-not=malloc --implicit-check-not=memcpy --implicit-check-not=topos_rt_allocate

// RUN: topos-opt %s --topos-to-llvm=target=aarch64-linux-gnu | mlir-translate --mlir-to-llvmir \
// RUN:   | llc -mtriple=aarch64-linux-gnu | FileCheck %s --check-prefix=NEON

// CHECK: func.func @step({{.*}} {topos_kernel.workspace})
// CHECK: topos_kernel.call
// CHECK: affine.for
// LLVM: @step.program = constant
// NEON: fmla v{{[0-9]+}}.4s

func.func private @loss(%w: tensor<40x30xf32>, %b: tensor<30xf32>, %x: tensor<20x40xf32>,
                        %labels: tensor<20xi32>) -> tensor<f32> {
  %product = topos.matmul %x, %w : tensor<20x40xf32>, tensor<40x30xf32> -> tensor<20x30xf32>
  %bias = topos.broadcast_along %b axis 0 extent 20 : tensor<30xf32> -> tensor<20x30xf32>
  %logits = topos.add %product, %bias : tensor<20x30xf32>
  %log_p = topos.log_softmax %logits axis 1 : tensor<20x30xf32>
  %selection = topos.selection %labels vocab 30 : tensor<20xi32> -> !topos.selection<20x30>
  %hot = topos.one_hot %selection : !topos.selection<20x30> -> tensor<20x30xf32>
  %picked = topos.mul %hot, %log_p : tensor<20x30xf32>
  %total = topos.sum %picked : tensor<20x30xf32> -> tensor<f32>
  %loss = topos.neg %total : tensor<f32>
  return %loss : tensor<f32>
}

func.func @step(%w: tensor<40x30xf32>, %b: tensor<30xf32>, %x: tensor<20x40xf32>,
                %labels: tensor<20xi32>)
    -> (tensor<f32>, tensor<40x30xf32> {topos.in_place = 0}, tensor<30xf32> {topos.in_place = 1}) {
  %loss, %dw, %db = topos.grad @loss(%w, %b, %x, %labels) wrt [0, 1]
      : (tensor<40x30xf32>, tensor<30xf32>, tensor<20x40xf32>, tensor<20xi32>)
      -> (tensor<f32>, tensor<40x30xf32>, tensor<30xf32>)
  %new_w = topos.sub %w, %dw : tensor<40x30xf32>
  %new_b = topos.sub %b, %db : tensor<30xf32>
  return %loss, %new_w, %new_b : tensor<f32>, tensor<40x30xf32>, tensor<30xf32>
}
