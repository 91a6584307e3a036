//===- Functions.cpp - Derivatives of whole functions ---------------------===//

#include "Autodiff/Core/Rewrites.h"
#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Residuals.h"

#include "llvm/ADT/SmallBitVector.h"

#include <iterator>

using namespace mlir;
using namespace topos;

static LogicalResult checkWrt(func::FuncOp function, ArrayRef<int64_t> wrt) {
  llvm::SmallBitVector seen(function.getNumArguments());
  for (int64_t position : wrt) {
    auto refuse = [&] {
      return emitError(function.getLoc())
             << "cannot differentiate @" << function.getName()
             << " with respect to argument " << position << ": ";
    };
    if (position < 0 || position >= function.getNumArguments())
      return refuse() << "it has " << function.getNumArguments()
                      << " argument(s)";
    if (Type type = function.getArgumentTypes()[position];
        !getCotangentType(type))
      return refuse() << "type " << type << " cannot carry a derivative";
    if (seen.test(position))
      return refuse() << "it is listed twice";
    seen.set(position);
  }
  return success();
}

static LogicalResult checkGradOutput(func::FuncOp function, int64_t output) {
  auto refuse = [&] {
    return emitError(function.getLoc())
           << "cannot take the gradient of result " << output << " of @"
           << function.getName() << ": ";
  };
  if (output < 0 || output >= function.getNumResults())
    return refuse() << "it has " << function.getNumResults() << " result(s)";
  Type type = function.getResultTypes()[output];
  auto shaped = dyn_cast<ShapedType>(type);
  if (isa<FloatType>(type) ||
      (shaped && isa<FloatType>(shaped.getElementType()) &&
       getCotangentType(type) &&
       llvm::all_of(shaped.getShape(), [](int64_t n) { return n == 1; })))
    return success();
  return refuse() << "it must hold one float, but has type " << type
                  << "; a vjp takes seeds for other results";
}

/// A result that might hold floats must not pass for a constant.
static LogicalResult checkResultTypes(func::FuncOp function) {
  for (auto [position, type] : llvm::enumerate(function.getResultTypes()))
    if (auto unranked = dyn_cast<UnrankedTensorType>(type);
        unranked && isa<FloatType>(unranked.getElementType()))
      return emitError(function.getLoc())
             << "cannot differentiate @" << function.getName() << ": result "
             << position << " has the unranked type " << type;
  return success();
}

namespace {
class DerivativeBuilder {
public:
  DerivativeBuilder(Differentiator &differentiator, func::FuncOp primal,
                    ArrayRef<int64_t> wrt)
      : differentiator(differentiator), primal(primal), wrt(wrt),
        symbols(differentiator.getSymbolTables().getSymbolTable(
            primal->getParentOp())),
        builder(primal.getContext()), loc(primal.getLoc()) {}

  LogicalResult buildGrad(int64_t output);
  LogicalResult buildVjp();
  LogicalResult buildJvp();
  LogicalResult buildSplit();

  /// Erases whatever a failed build has left.
  void discard() {
    for (func::FuncOp function : functions)
      function->dropAllReferences();
    for (func::FuncOp function : functions)
      symbols.erase(function);
  }

  SmallVector<func::FuncOp, 2> functions;

private:
  func::FuncOp addFunction(StringRef suffix);
  LogicalResult start(StringRef suffix);
  SmallVector<Value> getSources();
  SmallVector<Value> getFloatingResults();
  SmallVector<Value> addDerivativeArguments(Block &block, ValueRange primals);
  LogicalResult returnDerivatives(func::ReturnOp op, ValueRange primals,
                                  const Differentiator::Derivatives &found);

  Differentiator &differentiator;
  func::FuncOp primal;
  ArrayRef<int64_t> wrt;
  SymbolTable &symbols;
  OpBuilder builder;
  Location loc;
  Block *body = nullptr;
  func::ReturnOp ret;
};
} // namespace

/// Makes the type of `function` agree with its block, and keeps the attributes
/// of the arguments and results that it had.
static void updateType(func::FuncOp function) {
  Block &block = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     block.getArgumentTypes(),
                                     block.getTerminator()->getOperandTypes()));
}

func::FuncOp DerivativeBuilder::addFunction(StringRef suffix) {
  auto function = func::FuncOp::create(loc, (primal.getName() + suffix).str(),
                                       builder.getFunctionType({}, {}));
  func::FuncOp previous = functions.empty() ? primal : functions.back();
  symbols.insert(function, std::next(previous->getIterator()));
  functions.push_back(function);
  return function;
}

LogicalResult DerivativeBuilder::start(StringRef suffix) {
  func::FuncOp function = addFunction(suffix);
  body = builder.createBlock(&function.getBody());
  for (auto [position, type] : llvm::enumerate(primal.getArgumentTypes()))
    body->addArgument(type, primal.isExternal()
                                ? loc
                                : primal.getArgument(position).getLoc());
  if (primal.getBody().hasOneBlock() && !primal->hasAttr(attr::kCustomVjp) &&
      isa<func::ReturnOp>(primal.front().back())) {
    ret = func::ReturnOp::create(
        builder, primal.front().back().getLoc(),
        copyBlock(builder, primal.front(), body->getArguments()));
  } else {
    // The rule of the call applies a custom rule, or says what is in the way.
    auto call =
        func::CallOp::create(builder, loc, primal, body->getArguments());
    ret = func::ReturnOp::create(builder, loc, call.getResults());
  }
  builder.setInsertionPoint(ret);
  updateType(function);
  if (ArrayAttr attributes = primal.getArgAttrsAttr())
    function.setArgAttrsAttr(attributes);
  return inlineCalls(*body, differentiator.getSymbolTables());
}

SmallVector<Value> DerivativeBuilder::getSources() {
  return llvm::map_to_vector(
      wrt, [&](int64_t at) -> Value { return body->getArgument(at); });
}

SmallVector<Value> DerivativeBuilder::getFloatingResults() {
  return getFloating(ret.getOperands().take_front(primal.getNumResults()));
}

SmallVector<Value>
DerivativeBuilder::addDerivativeArguments(Block &block, ValueRange primals) {
  return llvm::map_to_vector(primals, [&](Value value) -> Value {
    return block.addArgument(getCotangentType(value.getType()), loc);
  });
}

/// Appends the derivative of each of `primals` to what `op` returns.
LogicalResult
DerivativeBuilder::returnDerivatives(func::ReturnOp op, ValueRange primals,
                                     const Differentiator::Derivatives &found) {
  if (failed(found))
    return failure();
  const Arithmetic &arithmetic = differentiator.getArithmetic(*body);
  builder.setInsertionPoint(op);
  unsigned first = op.getNumOperands();
  SmallVector<Value> derivatives = *found;
  for (auto [value, derivative] : llvm::zip_equal(primals, derivatives))
    if (!derivative)
      derivative = arithmetic.createZero(builder, loc, value);
  op.getOperandsMutable().append(derivatives);

  func::FuncOp function = op.getParentOp();
  updateType(function);
  if (llvm::is_contained(*found, Value())) {
    SmallVector<DictionaryAttr> marks(first, builder.getDictionaryAttr({}));
    NamedAttribute unreached(attr::kUnreached, builder.getUnitAttr());
    for (Value derivative : *found)
      marks.push_back(derivative ? builder.getDictionaryAttr({})
                                 : builder.getDictionaryAttr(unreached));
    function.setAllResultAttrs(marks);
  }
  return success();
}

LogicalResult DerivativeBuilder::buildGrad(int64_t output) {
  if (failed(checkGradOutput(primal, output)) || failed(start("_grad")))
    return failure();
  Value result = ret.getOperand(output);
  Value one = differentiator.getArithmetic(*body).createSplat(
      builder, loc, getCotangentType(result.getType()), {}, 1);
  SmallVector<Value> sources = getSources();
  return returnDerivatives(
      ret, sources, differentiator.pullBack(builder, result, one, sources));
}

LogicalResult DerivativeBuilder::buildVjp() {
  if (failed(checkResultTypes(primal)) || failed(start("_vjp")))
    return failure();
  SmallVector<Value> sources = getSources(), results = getFloatingResults();
  SmallVector<Value> seeds = addDerivativeArguments(*body, results);
  return returnDerivatives(
      ret, sources, differentiator.pullBack(builder, results, seeds, sources));
}

LogicalResult DerivativeBuilder::buildJvp() {
  if (failed(checkResultTypes(primal)) || failed(start("_jvp")))
    return failure();
  SmallVector<Value> sources = getSources();
  SmallVector<Value> tangents = addDerivativeArguments(*body, sources);
  Differentiator::Derivatives found = differentiator.pushForward(
      *body, sources, tangents, getFloatingResults());
  return returnDerivatives(ret, getFloatingResults(), found);
}

LogicalResult DerivativeBuilder::buildSplit() {
  if (failed(checkResultTypes(primal)) || failed(start("_forward")))
    return failure();
  Block *backward = builder.createBlock(&addFunction("_backward").getBody());
  auto backwardRet = func::ReturnOp::create(builder, loc);
  SmallVector<Value> sources = getSources(), results = getFloatingResults();
  SmallVector<Value> seeds = addDerivativeArguments(*backward, results);
  builder.setInsertionPoint(backwardRet);
  if (failed(returnDerivatives(
          backwardRet, sources,
          differentiator.pullBack(*body, builder, results, seeds, sources))))
    return failure();

  SmallVector<Value> residuals = findResiduals(*body, *backward);
  for (auto [position, residual] : llvm::enumerate(residuals))
    replaceUsesIn(*backward, residual,
                  backward->insertArgument(position, residual.getType(),
                                           residual.getLoc()));
  ret.getOperandsMutable().append(residuals);
  llvm::for_each(functions, updateType);
  return success();
}

FailureOr<SmallVector<func::FuncOp, 2>>
Differentiator::addDerivative(func::FuncOp function, DerivativeMode mode,
                              ArrayRef<int64_t> wrt, int64_t output) {
  if (failed(checkWrt(function, wrt)))
    return failure();
  DerivativeBuilder derivative(*this, function, wrt);
  auto build = [&] {
    switch (mode) {
    case DerivativeMode::Grad:
      return derivative.buildGrad(output);
    case DerivativeMode::Vjp:
      return derivative.buildVjp();
    case DerivativeMode::Jvp:
      return derivative.buildJvp();
    case DerivativeMode::Split:
      return derivative.buildSplit();
    }
    llvm_unreachable("unknown mode");
  };
  if (failed(build())) {
    derivative.discard();
    return failure();
  }
  for (func::FuncOp added : derivative.functions) {
    added.walk([&](Operation *op) {
      // Working out constant loop bounds leaves constants behind.
      if (op->hasTrait<OpTrait::ConstantLike>() && op->use_empty())
        op->erase();
      else
        ++addedOpCount;
    });
  }
  return derivative.functions;
}
