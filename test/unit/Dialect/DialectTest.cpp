//===- DialectTest.cpp - What only C++ can reach --------------------------===//

#include "topos/Dialect/Ops.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"

#include <gtest/gtest.h>

#include <string>

using namespace mlir;
using namespace topos;

namespace {
class DialectTest : public testing::Test {
protected:
  DialectTest() : context(MLIRContext::Threading::DISABLED), builder(&context) {
    context.loadDialect<ToposDialect, func::FuncDialect>();
    module = parseSourceString<ModuleOp>(R"(
      func.func @flip(%x: tensor<?x3xf32>) -> tensor<*xf32> {
        %y = topos.permute %x order [1, 0] : tensor<?x3xf32> -> tensor<*xf32>
        return %y : tensor<*xf32>
      }
      func.func @caller(%x: tensor<?x3xf32>) -> tensor<*xf32> {
        %y = call @flip(%x) : (tensor<?x3xf32>) -> tensor<*xf32>
        return %y : tensor<*xf32>
      })",
                                         &context);
    flip = module->lookupSymbol<func::FuncOp>("flip");
    x = flip.getArgument(0);
    builder.setInsertionPointToStart(&flip.front());
  }

  RankedTensorType f32(ArrayRef<int64_t> shape) {
    return RankedTensorType::get(shape, builder.getF32Type());
  }

  std::string getError(StringRef name, ValueRange operands) {
    OperationState state(x.getLoc(), name);
    state.addOperands(operands);
    return llvm::toString(tryCreate(builder, state).takeError());
  }

  MLIRContext context;
  OpBuilder builder;
  OwningOpRef<ModuleOp> module;
  func::FuncOp flip;
  Value x;
};
} // namespace

TEST_F(DialectTest, BuildersInferTheResultType) {
  Value windows = UnfoldOp::create(builder, x.getLoc(), x, /*axis=*/1,
                                   /*size=*/2, /*step=*/1, /*dilation=*/1);
  EXPECT_EQ(debugString(windows.getType()), "tensor<?x2x2xf32>");
  ConvertOp convert = llvm::cantFail(
      tryCreate<ConvertOp>(builder, x.getLoc(), x, builder.getI8Type()));
  EXPECT_EQ(debugString(convert.getType()), "tensor<?x3xi8>");
  EXPECT_EQ(convert->getPrevNode(), windows.getDefiningOp());
}

TEST_F(DialectTest, TryCreateSaysWhatIsWrongAndInsertsNothing) {
  EXPECT_EQ(
      llvm::toString(
          tryCreate<SumAlongOp>(builder, x.getLoc(), x, 2).takeError()),
      "'topos.sum_along' op axis 2 is out of range for 'tensor<?x3xf32>'");
  EXPECT_EQ(getError("topos.add", x),
            "'topos.add' op expected 2 operands, but found 1");
  EXPECT_EQ(getError("topos.sum_along", x),
            "'topos.sum_along' op requires a valid attribute \"axis\"");
  EXPECT_EQ(getError("topos.relu", x),
            "'topos.relu' is not an op with inferred results");
  EXPECT_TRUE(isa<PermuteOp>(flip.front().front()));
  EXPECT_TRUE(x.hasOneUse());
}

TEST_F(DialectTest, ComponentsUseShapesThatOnlyTheCallerKnows) {
  auto op = cast<InferShapedTypeOpInterface>(flip.front().front());
  auto getShape = [&](Value) { return ShapeAdaptor(f32({5, 3})); };
  SmallVector<ShapedTypeComponents> shapes;
  ASSERT_TRUE(succeeded(op.inferReturnTypeComponents(
      &context, op->getLoc(), ValueShapeRange(op->getOperands(), getShape),
      op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {}, shapes)));
  EXPECT_EQ(f32(shapes[0].getDims()), f32({3, 5}));
}

TEST_F(DialectTest, SpecializingSparesTheCallers) {
  ASSERT_TRUE(succeeded(specializeFunction(flip, f32({5, 3}))));
  EXPECT_EQ(flip.getName(), "flip");
  EXPECT_EQ(debugString(flip.getFunctionType()),
            "(tensor<5x3xf32>) -> tensor<3x5xf32>");
  EXPECT_EQ(debugString(
                module->lookupSymbol<func::FuncOp>("caller").getFunctionType()),
            "(tensor<?x3xf32>) -> tensor<3x?xf32>");
}

TEST_F(DialectTest, SpecializingRefusesAnArgumentThatDoesNotFit) {
  std::string message;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &error) { message = error.str(); });
  EXPECT_TRUE(failed(specializeFunction(flip, f32({5, 4}))));
  EXPECT_EQ(
      message,
      "argument 0 of @flip is 'tensor<?x3xf32>', but got 'tensor<5x4xf32>'");
}
