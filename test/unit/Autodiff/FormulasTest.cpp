//===- FormulasTest.cpp - Rules given as formulas, by an embedder ---------===//

#include "topos/Autodiff/Formulas.h"
#include "Fixture.h"

#include "mlir/IR/Verifier.h"

#include <cmath>
#include <vector>

using namespace mlir;
using namespace topos;

namespace {
struct HypotOp : Op<HypotOp, OpTrait::OneResult, OpTrait::NOperands<2>::Impl> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HypotOp)
  using Op::Op;
  static StringRef getOperationName() { return "test.hypot"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

struct TestDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TestDialect)
  static StringRef getDialectNamespace() { return "test"; }
  explicit TestDialect(MLIRContext *context)
      : Dialect("test", context, TypeID::get<TestDialect>()) {
    addOperations<HypotOp>();
  }
};

struct HypotFormulas : Formulas<> {
  static Partials partials(HypotOp) {
    return {{[](Term g, A a, Y y) { return g * (a / y); }},
            {[](Term g, B b, Y y) { return g * (b / y); }}};
  }
};

using Numbers = std::vector<double>;

class FormulasTest : public test::DerivativesTest {
protected:
  FormulasTest() {
    context.loadDialect<TestDialect>();
    attachFormulas<HypotFormulas, HypotOp>(context);
    module = parse(R"(
      func.func @f(%a: f64, %b: f64) -> f64 {
        %y = "test.hypot"(%a, %b) : (f64, f64) -> f64
        return %y : f64
      })");
  }

  func::FuncOp derive(DerivativeMode mode, ArrayRef<int64_t> wrt) {
    auto added = Differentiator().addDerivative(getF(*module), mode, wrt);
    if (failed(added) || failed(verify(*module)))
      llvm::report_fatal_error("the derivative is missing or invalid");
    return added->front();
  }

  /// Evaluates `function` by the folders of its arith ops.
  Numbers run(func::FuncOp function, const Numbers &arguments) {
    Builder builder(&context);
    DenseMap<Value, Attribute> known;
    for (auto [argument, x] :
         llvm::zip_equal(function.getArguments(), arguments))
      known[argument] = builder.getF64FloatAttr(x);
    auto get = [&](Value value) {
      return cast<FloatAttr>(known.at(value)).getValueAsDouble();
    };
    for (Operation &op : function.front().without_terminator()) {
      SmallVector<OpFoldResult> folded;
      auto operands = llvm::map_to_vector(
          op.getOperands(), [&](Value operand) { return known.at(operand); });
      if (isa<HypotOp>(op))
        folded.push_back(builder.getF64FloatAttr(
            std::hypot(get(op.getOperand(0)), get(op.getOperand(1)))));
      else if (failed(op.fold(operands, folded)))
        llvm::report_fatal_error("an op does not fold");
      auto same = dyn_cast<Value>(folded[0]);
      Attribute result = same ? known.at(same) : cast<Attribute>(folded[0]);
      known[op.getResult(0)] = result;
    }
    auto results = llvm::map_range(function.front().back().getOperands(), get);
    return {results.begin(), results.end()};
  }

  OwningOpRef<ModuleOp> module;
};
} // namespace

TEST_F(FormulasTest, OneFormulaServesBothModes) {
  EXPECT_EQ(run(derive(DerivativeMode::Vjp, {0, 1}), {3, 4, 10}),
            (Numbers{5, 6, 8}));
  EXPECT_EQ(run(derive(DerivativeMode::Jvp, {0, 1}), {3, 4, 10, 5}),
            (Numbers{5, 10}));
}

TEST_F(FormulasTest, AZeroOutlastsAnUndefinedPartial) {
  func::FuncOp vjp = derive(DerivativeMode::Vjp, {0});
  EXPECT_EQ(run(vjp, {0, 0, 0}), (Numbers{0, 0}));
  EXPECT_TRUE(std::isnan(run(vjp, {0, 0, 1})[1]));
  EXPECT_EQ(run(derive(DerivativeMode::Jvp, {0}), {0, 0, 0}), (Numbers{0, 0}));
}

TEST_F(FormulasTest, OnlyWhatAnActiveOperandNamesIsSaved) {
  // The result, and then b and y.
  EXPECT_EQ(run(derive(DerivativeMode::Split, {1}), {3, 4}),
            (Numbers{5, 4, 5}));
}
