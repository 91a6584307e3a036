//===- PassCheckerTest.cpp - Wrong passes are named -----------------------===//

#include "Interpreter/PassChecker.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/Passes.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

using namespace mlir;
using namespace topos;

namespace {
/// Applies an edit to each function, with options as the code generator's have.
struct EditPass : PassWrapper<EditPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EditPass)

  EditPass(StringRef name, void (*edit)(func::FuncOp), StringRef mode)
      : name(name), edit(edit) {
    numerics = mode.str();
  }
  EditPass(const EditPass &other)
      : PassWrapper(other), name(other.name), edit(other.edit) {}

  StringRef getArgument() const override { return name; }
  void runOnOperation() override { edit(getOperation()); }

  StringRef name;
  void (*edit)(func::FuncOp);
  Option<std::string> numerics{*this, "numerics"};
};

class PassCheckerTest : public testing::Test {
protected:
  PassCheckerTest() : passes(&context) {
    context.loadDialect<arith::ArithDialect, func::FuncDialect,
                        tensor::TensorDialect>();
    module = parseSourceString<ModuleOp>(R"(
      func.func @main(%x: tensor<3xf32>, %i: index) -> f32 {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %unused = tensor.extract %x[%i] : tensor<3xf32>
        %a = tensor.extract %x[%c0] : tensor<3xf32>
        %b = tensor.extract %x[%c1] : tensor<3xf32>
        %c = tensor.extract %x[%c2] : tensor<3xf32>
        %ab = arith.addf %a, %b : f32
        %abc = arith.addf %ab, %c : f32
        return %abc : f32
      })",
                                         &context);
  }

  void add(StringRef name, void (*edit)(func::FuncOp),
           StringRef numerics = "exact") {
    passes.addNestedPass<func::FuncOp>(
        std::make_unique<EditPass>(name, edit, numerics));
  }

  PassReport check(ArrayRef<float> x, int64_t i = 0) {
    return checkPasses(passes, module->lookupSymbol<func::FuncOp>("main"),
                       {cantFail(Tensor::copyOf<float>(3, x)),
                        cantFail(Tensor::copyOf<int64_t>({}, i))})
        .value_or(PassReport());
  }

  MLIRContext context;
  PassManager passes;
  OwningOpRef<ModuleOp> module;
};
} // namespace

using Names = std::vector<std::string>;

static Operation *getLastSum(func::FuncOp function) {
  return function.front().getTerminator()->getPrevNode();
}

static void commute(func::FuncOp function) {
  Operation *sum = getLastSum(function);
  sum->setOperands({sum->getOperand(1), sum->getOperand(0)});
}

/// From (a + b) + c to (a + c) + b.
static void reorder(func::FuncOp function) {
  Operation *outer = getLastSum(function), *inner = outer->getPrevNode();
  Value b = inner->getOperand(1);
  inner->setOperand(1, outer->getOperand(1));
  outer->setOperand(1, b);
}

static void dropTerm(func::FuncOp function) {
  Operation *sum = getLastSum(function);
  sum->getResult(0).replaceAllUsesWith(sum->getPrevNode()->getResult(0));
}

static void dropUnusedRead(func::FuncOp function) {
  (*function.getOps<tensor::ExtractOp>().begin()).erase();
}

TEST_F(PassCheckerTest, AcceptsRightPasses) {
  add("commute", commute);
  passes.addPass(createCSEPass());
  PassReport report = check({1, NAN, 4});
  EXPECT_FALSE(report.fault);
  EXPECT_EQ(report.checked, Names({"commute", "cse"}));
}

TEST_F(PassCheckerTest, NamesTheFirstWrongPass) {
  add("commute", commute);
  add("drop-term", dropTerm);
  add("drop-unused-read", dropUnusedRead);
  PassReport report = check({1, 2, 4});
  ASSERT_TRUE(report.fault);
  EXPECT_EQ(report.fault->pass, "drop-term");
  EXPECT_EQ(report.fault->description,
            "result 0, element 0: before 7, after 3");
  EXPECT_EQ(report.checked, Names({"commute"}));
}

TEST_F(PassCheckerTest, NamesAPassThatLosesAnError) {
  add("drop-unused-read", dropUnusedRead);
  PassReport report = check({1, 2, 4}, 7);
  ASSERT_TRUE(report.fault);
  EXPECT_TRUE(StringRef(report.fault->description)
                  .ends_with("op index 7 is outside axis 0"));
}

TEST_F(PassCheckerTest, HoldsAnExactPassToTheOrderOfASum) {
  add("reorder", reorder);
  EXPECT_TRUE(check({1e8F, 1, -1e8F}).fault);
}

TEST_F(PassCheckerTest, LetsAFastPassReorderASumThatRounds) {
  add("reorder", reorder, "fast");
  PassReport report = check({1e8F, 1, -1e8F});
  EXPECT_FALSE(report.fault);
  ASSERT_EQ(report.reordered.size(), 1U);
  EXPECT_EQ(report.reordered.front().description,
            "result 0, element 0: before 0, after 1");
}

TEST_F(PassCheckerTest, HoldsAFastPassToASumThatDoesNotRound) {
  add("drop-term", dropTerm, "fast");
  EXPECT_TRUE(check({1, 2, 4}).fault);
}
