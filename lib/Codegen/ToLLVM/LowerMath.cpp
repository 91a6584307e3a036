//===- LowerMath.cpp - Elementary functions and narrow floats -------------===//
//
// A function gives the same bits for a scalar as for a lane of any vector.
// Fusion may compute a value twice, and a comparison of the two must hold.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Emit/Vectors.h"
#include "Codegen/ToLLVM/Corners.h"
#include "Codegen/ToLLVM/Dots.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringExtras.h"

#define DEBUG_TYPE "topos-lower-math"

ALWAYS_ENABLED_STATISTIC(numPolynomials, "Functions that became polynomials");
ALWAYS_ENABLED_STATISTIC(numCalls, "Functions that became library calls");

namespace topos {
#define GEN_PASS_DEF_LOWERMATHPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using kernel::broadcast;
using kernel::withElement;

/// The lanes of a value of `type`: 1 for a scalar.
static int64_t getWidth(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

//===----------------------------------------------------------------------===//
// Narrow floats
//===----------------------------------------------------------------------===//

static bool isNarrowFloat(Type type) {
  return isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(type));
}

/// Rounds f64 to f32 towards an odd last bit, which keeps just what a second
/// rounding needs to give the result of a single one.
static Value roundToOdd(ImplicitLocOpBuilder &builder, Value exact) {
  Type single = withElement(exact.getType(), builder.getF32Type());
  Type word = withElement(single, builder.getI32Type());
  Value nearest = arith::TruncFOp::create(builder, single, exact);
  Value magnitude = math::AbsFOp::create(builder, exact);
  Value rounded = math::AbsFOp::create(
      builder, arith::ExtFOp::create(builder, exact.getType(), nearest));
  auto compare = [&](arith::CmpFPredicate predicate) {
    return arith::ExtUIOp::create(
        builder, word,
        arith::CmpFOp::create(builder, predicate, rounded, magnitude));
  };
  Value bits = arith::BitcastOp::create(builder, word, nearest);
  bits =
      arith::SubIOp::create(builder, bits, compare(arith::CmpFPredicate::OGT));
  bits =
      arith::OrIOp::create(builder, bits, compare(arith::CmpFPredicate::ONE));
  return arith::BitcastOp::create(builder, single, bits);
}

/// Makes `op` compute in f32, and round its result once. Upstream's emulation
/// marks its casts as removable, which would change the bits.
static void widen(Operation *op) {
  if (!isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
          op->getDialect()) ||
      isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op))
    return;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (isa<arith::TruncFOp>(op)) {
    if (getElementTypeOrSelf(op->getOperand(0)).isF64())
      op->setOperand(0, roundToOdd(builder, op->getOperand(0)));
    return;
  }
  if (isa<arith::ExtFOp>(op) && getElementTypeOrSelf(op->getResult(0)).isF32())
    return;
  auto getWide = [&](Type type) {
    return withElement(type, builder.getF32Type());
  };

  for (OpOperand &operand : op->getOpOperands())
    if (isNarrowFloat(operand.get().getType()))
      operand.set(arith::ExtFOp::create(
          builder, getWide(operand.get().getType()), operand.get()));
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type narrow = result.getType();
    if (!isNarrowFloat(narrow))
      continue;
    result.setType(getWide(narrow));
    auto rounded = arith::TruncFOp::create(builder, narrow, result);
    result.replaceAllUsesExcept(rounded, rounded);
  }
}

//===----------------------------------------------------------------------===//
// Polynomials
//===----------------------------------------------------------------------===//

/// Whether upstream's polynomial for `op` is both fast and accurate, once
/// `guardPolynomial` has mended its edge cases.
static bool hasPolynomial(Operation *op) {
  return isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(op) &&
         getElementTypeOrSelf(op->getResult(0)).isF32();
}

static void guardPolynomial(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value x = op->getOperand(0), y = op->getResult(0);
  auto constant = [&](float value) {
    return broadcast(
        builder,
        arith::ConstantOp::create(builder, builder.getF32FloatAttr(value)),
        getWidth(x.getType()));
  };
  auto isLess = [&](Value a, Value b) {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, a, b);
  };
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(y.getUses()));

  if (isa<math::LogOp>(op)) {
    // The polynomial reads the exponent field, which a subnormal lacks.
    constexpr float kScale = 0x1p24F, kLogOfScale = 24 * llvm::numbers::ln2f;
    Value isTiny = isLess(x, constant(std::numeric_limits<float>::min()));
    op->setOperand(0,
                   arith::SelectOp::create(
                       builder, isTiny,
                       arith::MulFOp::create(builder, x, constant(kScale)), x));
    builder.setInsertionPointAfter(op);
    y = arith::SelectOp::create(
        builder, isTiny,
        arith::SubFOp::create(builder, y, constant(kLogOfScale)), y);
  } else if (isa<math::TanhOp, math::ErfOp>(op)) {
    // Both are odd, down to the sign of zero, and never exceed 1.
    op->setOperand(0, math::AbsFOp::create(builder, x));
    builder.setInsertionPointAfter(op);
    Value one = constant(1);
    y = math::CopySignOp::create(
        builder, arith::SelectOp::create(builder, isLess(one, y), one, y), x);
  }
  for (OpOperand *use : uses)
    use->set(y);
}

//===----------------------------------------------------------------------===//
// The C library
//===----------------------------------------------------------------------===//

/// The name of the f64 function for `op`, or nothing if LLVM has instructions.
/// libm and libmvec have every one of these.
static StringRef getLibraryName(Operation *op) {
  if (isa<math::PowFOp>(op))
    return "pow";
  bool isInLibrary =
      isa<math::AcosOp, math::AcoshOp, math::AsinOp, math::AsinhOp,
          math::AtanOp, math::Atan2Op, math::AtanhOp, math::CbrtOp, math::CosOp,
          math::CoshOp, math::ErfOp, math::ErfcOp, math::ExpOp, math::Exp2Op,
          math::ExpM1Op, math::LogOp, math::Log10Op, math::Log1pOp,
          math::Log2Op, math::SinOp, math::SinhOp, math::TanOp, math::TanhOp>(
          op);
  return isInLibrary ? op->getName().stripDialect() : "";
}

namespace {
class LibraryCaller {
public:
  /// With a `vectorAbi` of 0, calls the scalar functions.
  LibraryCaller(ModuleOp module, char vectorAbi, int64_t vectorBytes)
      : symbols(module), vectorAbi(vectorAbi), vectorBytes(vectorBytes) {}

  void replaceWithCalls(Operation *op) {
    Type type = op->getResult(0).getType();
    Type element = getElementTypeOrSelf(type);
    int64_t lanes =
        vectorAbi ? 8 * vectorBytes / element.getIntOrFloatBitWidth() : 1;
    std::string name =
        (getLibraryName(op) + (element.isF32() ? "f" : "")).str();
    if (vectorAbi)
      name = "_ZGV" + std::string(1, vectorAbi) + "N" + llvm::itostr(lanes) +
             std::string(op->getNumOperands(), 'v') + "_" + name;
    LOG_AT(op) << "calls " << name;
    ++numCalls;
    func::FuncOp callee =
        declare(name, kernel::Lanes{lanes}.getType(element), op);

    ImplicitLocOpBuilder builder(op->getLoc(), op);
    int64_t width = getWidth(type);
    auto call = [&](function_ref<Value(Value)> getArgument) {
      return func::CallOp::create(
                 builder, callee,
                 llvm::map_to_vector(op->getOperands(), getArgument))
          .getResult(0);
    };
    Value result;
    if (type == callee.getResultTypes()[0]) {
      result = call([](Value operand) { return operand; });
    } else {
      // Call once per lane, for the few vectors that are not a register wide.
      auto getLane = [&](Value value, int64_t lane) -> Value {
        return isa<VectorType>(value.getType())
                   ? vector::ExtractOp::create(builder, value, lane)
                   : value;
      };
      SmallVector<Value> results;
      for (int64_t lane : llvm::seq(width))
        results.push_back(getLane(call([&](Value operand) {
                                    return broadcast(
                                        builder, getLane(operand, lane), lanes);
                                  }),
                                  0));
      result = isa<VectorType>(type)
                   ? vector::FromElementsOp::create(builder, type, results)
                   : results.front();
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }

private:
  func::FuncOp declare(StringRef name, Type type, Operation *user) {
    Builder builder(type.getContext());
    FunctionType signature = builder.getFunctionType(
        SmallVector<Type>(user->getNumOperands(), type), type);
    auto function = symbols.lookup<func::FuncOp>(name);
    if (!function) {
      function = func::FuncOp::create(user->getLoc(), name, signature);
      function.setPrivate();
      symbols.insert(function);
    }
    // LLVM would otherwise rewrite pow(x, 0.5) and the like, and move a last
    // bit.
    function->setAttr("passthrough",
                      builder.getStrArrayAttr({"nobuiltin", "nounwind"}));
    function->setAttr("llvm.readnone", builder.getUnitAttr());
    return function;
  }

  SymbolTable symbols;
  char vectorAbi;
  int64_t vectorBytes;
};

struct LowerMathPass : topos::impl::LowerMathPassBase<LowerMathPass> {
  using LowerMathPassBase::LowerMathPassBase;

  template <typename Predicate>
  SmallVector<Operation *> collect(Predicate predicate) {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (predicate(op))
        ops.push_back(op);
    });
    return ops;
  }

  /// Applies `patterns` to `ops`, and to what that creates.
  void expand(ArrayRef<Operation *> ops, RewritePatternSet patterns) {
    GreedyRewriteConfig config;
    config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
    // Folding would merge the two steps of a cast from bf16 to f64 again.
    config.enableFolding(false);
    config.setScope(&getOperation().getRegion());
    if (!ops.empty())
      (void)applyOpPatternsGreedily(ops, std::move(patterns), config);
  }

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target) ||
        failed(kernel::spellOutCorners(getOperation(), numerics)))
      return signalPassFailure();
    bool isFast = numerics == Numerics::Fast;

    RewritePatternSet basics(&getContext());
    arith::populateCeilFloorDivExpandOpsPatterns(basics);
    expand(collect(llvm::IsaPred<arith::CeilDivSIOp, arith::CeilDivUIOp,
                                 arith::FloorDivSIOp>),
           std::move(basics));

    for (Operation *op : collect([](Operation *op) {
           return llvm::any_of(op->getOperandTypes(), isNarrowFloat) ||
                  llvm::any_of(op->getResultTypes(), isNarrowFloat);
         }))
      widen(op);
    for (Operation *op : collect(llvm::IsaPred<kernel::SquareDotOp>))
      kernel::lowerSquareDot(cast<kernel::SquareDotOp>(op), *target);
    for (Operation *op : collect(llvm::IsaPred<kernel::DotOp>))
      kernel::lowerDot(cast<kernel::DotOp>(op), *target);

    RewritePatternSet patterns(&getContext());
    arith::populateExpandBFloat16Patterns(patterns);
    SmallVector<Operation *> expanded =
        collect(llvm::IsaPred<arith::ExtFOp, arith::TruncFOp>);
    if (isFast && target->hasFma) {
      for (Operation *op : collect(hasPolynomial)) {
        guardPolynomial(op);
        ++numPolynomials;
        expanded.push_back(op);
      }
      populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
        return llvm::is_contained(
            {"math.exp", "math.log", "math.tanh", "math.erf"}, name);
      });
    }
    expand(expanded, std::move(patterns));

    LibraryCaller library(getOperation(), isFast ? target->vectorAbi : 0,
                          target->vectorBytes);
    for (Operation *op : collect([](Operation *op) {
           return !getLibraryName(op).empty() &&
                  isa<Float32Type, Float64Type>(
                      getElementTypeOrSelf(op->getResult(0)));
         }))
      library.replaceWithCalls(op);
  }
};
} // namespace
