//===- InterfaceTest.cpp - A batching rule from outside -------------------===//

#include "topos/Batching/Batcher.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

#include "gtest/gtest.h"

using namespace mlir;
using namespace topos;

namespace {
struct ConcatRule
    : BatchableOpInterface::ExternalModel<ConcatRule, tensor::ConcatOp> {
  LogicalResult batch(Operation *op, Batcher &batcher) const {
    SmallVector<Value> parts;
    for (Value part : op->getOperands())
      parts.push_back(batcher.getBatch(part));
    uint64_t axis = cast<tensor::ConcatOp>(op).getDim() + 1;
    Value all = tensor::ConcatOp::create(batcher.getBuilder(), axis, parts);
    batcher.setBatch(op->getResult(0), all);
    return success();
  }
};
} // namespace

constexpr StringLiteral kSource = R"(
  func.func private @f(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<5xf32> {
    %y = tensor.concat dim(0) %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
    return %y : tensor<5xf32>
  }
  func.func @main(%a: tensor<4x2xf32>, %b: tensor<3xf32>) -> tensor<4x5xf32> {
    %y = topos.vmap @f(%a, %b) over [0] : (tensor<4x2xf32>, tensor<3xf32>) -> tensor<4x5xf32>
    return %y : tensor<4x5xf32>
  })";

TEST(BatchableOpInterface, SparesAnOpItsLoop) {
  for (bool hasRule : {false, true}) {
    MLIRContext context;
    context.loadDialect<ToposDialect, func::FuncDialect>();
    if (hasRule)
      tensor::ConcatOp::attachInterface<ConcatRule>(context);
    auto module = parseSourceString<ModuleOp>(kSource, &context);
    PassManager passes(&context);
    passes.addPass(createAutodiffPass());
    ASSERT_TRUE(succeeded(passes.run(*module)));

    auto batched = module->lookupSymbol<func::FuncOp>("f_batched");
    EXPECT_EQ(batched.getOps<scf::ForOp>().empty(), hasRule);
    EXPECT_EQ(batched.getOps<tensor::ConcatOp>().empty(), !hasRule);
  }
}
