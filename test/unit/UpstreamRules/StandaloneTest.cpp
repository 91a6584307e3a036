//===- StandaloneTest.cpp - Differentiation without the topos dialect -----===//
//
// This program links Topos::UpstreamRules alone, so a rule of an upstream op
// that came to need a topos op would be an undefined symbol here.
//
//===----------------------------------------------------------------------===//

#include "topos/Autodiff/Differentiator.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace mlir;

/// h = sin(w h), five times over.
constexpr StringLiteral kRecurrence = R"(
  !v = tensor<3xf32>
  func.func @f(%w: tensor<3x3xf32>, %x: !v) -> !v {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %zeros = arith.constant dense<0.0> : !v
    %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %x) -> !v {
      %wh = linalg.matvec ins(%w, %h : tensor<3x3xf32>, !v)
                          outs(%zeros : !v) -> !v
      %next = math.sin %wh : !v
      scf.yield %next : !v
    }
    return %y : !v
  })";

TEST(StandaloneTest, DifferentiatesUpstreamOps) {
  DialectRegistry registry;
  topos::Differentiator::getDependentDialects(registry);
  topos::registerUpstreamDerivatives(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();

  auto module = parseSourceString<ModuleOp>(kRecurrence, &context);
  ASSERT_TRUE(module);
  auto f = module->lookupSymbol<func::FuncOp>("f");
  topos::Differentiator differentiator;
  auto vjp = differentiator.addDerivative(f, topos::DerivativeMode::Vjp, {0});
  ASSERT_TRUE(succeeded(vjp));
  EXPECT_TRUE(succeeded(verify(*module)));
  EXPECT_EQ(context.getLoadedDialect("topos"), nullptr);

  // A second loop adds up the gradient of w. Each trip multiplies by a cosine,
  // and contracts once for w and once for h.
  Value gradient = vjp->front().front().getTerminator()->getOperand(1);
  EXPECT_EQ(gradient.getType(), f.getArgumentTypes()[0]);
  auto backward = gradient.getDefiningOp<scf::ForOp>();
  ASSERT_TRUE(backward);
  EXPECT_EQ(llvm::range_size(backward.getOps<math::CosOp>()), 1U);
  auto multiplies = [](linalg::GenericOp op) {
    return !op.getBody()->getOps<arith::MulFOp>().empty();
  };
  EXPECT_EQ(llvm::count_if(backward.getOps<linalg::GenericOp>(), multiplies),
            2);
}
