//===- EmbeddingTest.cpp - The patterns in someone else's conversion ------===//

#include "Conversion/ToposToLinalg/Lowerings.h"
#include "topos/Conversion/ToposToLinalg.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"

#include <gtest/gtest.h>

#include <string>

using namespace mlir;
using namespace topos;

namespace {
/// The embedder's own op, `host.twice`, becomes a topos op on the way.
struct LowerTwice : RewritePattern {
  explicit LowerTwice(MLIRContext *context)
      : RewritePattern("host.twice", /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<AddOp>(op, op->getOperand(0),
                                       op->getOperand(0));
    return success();
  }
};

/// The parameter says whether the driver may roll patterns back.
class EmbeddingTest : public testing::TestWithParam<bool> {
protected:
  EmbeddingTest() {
    context.allowUnregisteredDialects();
    context.loadDialect<ToposDialect, arith::ArithDialect,
                        cf::ControlFlowDialect, func::FuncDialect,
                        linalg::LinalgDialect, math::MathDialect,
                        scf::SCFDialect, tensor::TensorDialect>();
    target.addIllegalDialect<ToposDialect>();
    target.addLegalDialect<arith::ArithDialect, cf::ControlFlowDialect,
                           linalg::LinalgDialect, math::MathDialect,
                           scf::SCFDialect, tensor::TensorDialect>();
    populateToposToLinalgPatterns(converter, patterns);
  }

  /// The converted module, or the first error.
  std::string convert(StringRef source) {
    std::string error;
    ScopedDiagnosticHandler keep(&context, [&](Diagnostic &diagnostic) {
      error = error.empty() ? diagnostic.str() : error;
    });
    module = parseSourceString<ModuleOp>(source, &context);
    ConversionConfig config;
    config.foldingMode = DialectConversionFoldingMode::Never;
    config.allowPatternRollback = GetParam();
    if (!module ||
        failed(applyPartialConversion(*module, target, std::move(patterns),
                                      config)) ||
        failed(verify(*module)))
      return error;
    return debugString(*module);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  ToposTypeConverter converter;
  ConversionTarget target{context};
  RewritePatternSet patterns{&context};
  OwningOpRef<ModuleOp> module;
};

constexpr StringLiteral kLookUp = R"(
  func.func @f(%table: tensor<5xui8>, %s: !topos.selection<4x5>) -> tensor<4xf32> {
    %bytes = topos.gather %table, %s : tensor<5xui8>, !topos.selection<4x5> -> tensor<4xui8>
    %x = topos.convert %bytes : tensor<4xui8> -> tensor<4xf32>
    %y = "host.twice"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  })";
} // namespace

#define EXPECT_HAS(text, part)                                                 \
  EXPECT_NE((text).find(part), std::string::npos) << (text)

TEST_P(EmbeddingTest, LowersTheEmbeddersOpsInTheSameConversion) {
  populateToposRetypingPatterns(converter, patterns, target);
  patterns.add<LowerTwice>(&context);
  target.addIllegalDialect("host");
  std::string text = convert(kLookUp);
  EXPECT_HAS(text, "@f(%arg0: tensor<5xi8>, %arg1: tensor<4xi32>)");
  EXPECT_HAS(text, "arith.uitofp");
  EXPECT_HAS(text, "arith.addf");
  for (const char *gone : {"topos", "host", "unrealized"})
    EXPECT_EQ(text.find(gone), std::string::npos) << text;
}

TEST_P(EmbeddingTest, CastsWhereTheSignatureStays) {
  std::string text = convert(kLookUp);
  EXPECT_HAS(text, "cast %arg0 : tensor<5xui8> to tensor<5xi8>");
  EXPECT_HAS(text, "cast %arg1 : !topos.selection<4x5> to tensor<4xi32>");
  EXPECT_HAS(text, "host.twice");
}

TEST_P(EmbeddingTest, LeavesWhatTheTargetKeeps) {
  target.addLegalOp<ConvertOp>();
  std::string text = convert(kLookUp);
  EXPECT_HAS(text, "tensor.extract");
  EXPECT_HAS(text, "tensor<4xi8> to tensor<4xui8>");
  EXPECT_HAS(text, "topos.convert");
}

TEST_P(EmbeddingTest, LowersDynamicExtents) {
  std::string text = convert(R"(
    func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = topos.neg %x : tensor<?xf32>
      return %y : tensor<?xf32>
    })");
  EXPECT_HAS(text, "tensor.dim");
  EXPECT_HAS(text, "arith.negf");
}

TEST_P(EmbeddingTest, RefusesAConverterThatKeepsSelections) {
  converter.addConversion([](SelectionType type) { return type; });
  std::string error = convert(kLookUp);
  EXPECT_HAS(error, "failed to legalize operation 'topos.gather'");
}

TEST_P(EmbeddingTest, ALoweringMayGiveSeveralResults) {
  using lowering::LinalgBuilder;
  target.addIllegalOp<math::SincosOp>();
  lowering::Lowerings{converter, patterns}.add(
      [](LinalgBuilder &b, math::SincosOp, ValueRange x) {
        return SmallVector<Value>{MapOp::create(b, MapKind::Sin, x[0]),
                                  MapOp::create(b, MapKind::Cos, x[0])};
      });
  std::string text = convert(R"(
    func.func @f(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
      %sin, %cos = math.sincos %x : tensor<2xf32>
      return %cos, %sin : tensor<2xf32>, tensor<2xf32>
    })");
  ASSERT_EQ(text.find("sincos"), std::string::npos) << text;
  Operation *exit =
      module->lookupSymbol<func::FuncOp>("f").front().getTerminator();
  EXPECT_HAS(debugString(exit->getOperand(0)), "math.cos");
  EXPECT_HAS(debugString(exit->getOperand(1)), "math.sin");
}

INSTANTIATE_TEST_SUITE_P(Rollback, EmbeddingTest, testing::Bool());
