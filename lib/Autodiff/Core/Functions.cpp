//===- Functions.cpp - Derivatives of whole functions ---------------------===//

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Core/Signatures.h"
#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Residuals.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <iterator>
#include <optional>

using namespace mlir;
using namespace topos;

namespace {
class DerivativeBuilder {
public:
  DerivativeBuilder(Differentiator &differentiator, FunctionOpInterface primal,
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
    sources.reset();
    outputs.reset();
    for (func::FuncOp function : functions)
      function->dropAllReferences();
    for (func::FuncOp function : functions)
      symbols.erase(function);
  }

  SmallVector<func::FuncOp, 2> functions;

private:
  func::FuncOp addFunction(StringRef suffix);
  LogicalResult copyPrimal(StringRef suffix);
  LogicalResult start(StringRef suffix, ArrayRef<unsigned> results);
  LogicalResult startWithAllOutputs(StringRef suffix);
  bool isBuffer(int64_t argument) {
    return isa<MemRefType>(primal.getArgumentTypes()[argument]);
  }
  Value getArgument(int64_t position) { return body->getArgument(position); }
  Value orZero(Value derivative, Value value);
  LogicalResult pullBackInto(func::ReturnOp op, bool seedsBuffers,
                             SmallVector<Value> seeds);
  SmallVector<Value> addSeeds(Block &block);
  void returnAlso(func::ReturnOp op, ValueRange derivatives,
                  ArrayRef<bool> areReached);

  Differentiator &differentiator;
  FunctionOpInterface primal;
  ArrayRef<int64_t> wrt;
  SymbolTable &symbols;
  OpBuilder builder;
  Location loc;
  Block *body = nullptr;
  func::ReturnOp ret;
  /// The positions of the results that are differentiated.
  SmallVector<unsigned> results;
  /// The arguments in `wrt` that are buffers which the function writes.
  SmallVector<int64_t> overwritten;
  /// The value of each `wrt` entry. That of a buffer is its contents on entry.
  std::optional<TrackedValues> sources;
  /// The value of each of `results`, and then the contents on exit of each of
  /// `overwritten`.
  std::optional<TrackedValues> outputs;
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
  Operation *previous = functions.empty() ? primal : functions.back();
  symbols.insert(function, std::next(previous->getIterator()));
  functions.push_back(function);
  return function;
}

LogicalResult DerivativeBuilder::copyPrimal(StringRef suffix) {
  func::FuncOp function = addFunction(suffix);
  body = builder.createBlock(&function.getBody());
  for (auto [position, type] : llvm::enumerate(primal.getArgumentTypes()))
    body->addArgument(type, primal.isExternal()
                                ? loc
                                : primal.getArgument(position).getLoc());
  if (canCopyBody(primal) && !primal->hasAttr(attr::kCustomVjp)) {
    ret = func::ReturnOp::create(
        builder, primal.getFunctionBody().back().back().getLoc(),
        copyBody(builder, primal, body->getArguments()));
  } else if (auto callee = dyn_cast<func::FuncOp>(*primal)) {
    // The rule of the call applies a custom rule, or says what is in the way.
    auto call =
        func::CallOp::create(builder, loc, callee, body->getArguments());
    ret = func::ReturnOp::create(builder, loc, call.getResults());
  } else {
    return emitError(loc) << "cannot differentiate @" << primal.getName()
                          << ": a '" << primal->getName()
                          << "' must have a body that returns its results, "
                             "and no custom rule; a 'func.func' may have one";
  }
  builder.setInsertionPoint(ret);
  updateType(function);
  if (ArrayAttr attributes = primal.getArgAttrsAttr())
    function.setArgAttrsAttr(attributes);
  return structure(*body, differentiator.getSymbolTables());
}

/// Begins the derivative with a copy of the function, in which tensors stand
/// for the buffers if any of those is in the way.
LogicalResult DerivativeBuilder::start(StringRef suffix,
                                       ArrayRef<unsigned> positions) {
  if (failed(copyPrimal(suffix)))
    return failure();
  results = llvm::to_vector(positions);
  SmallVector<Value> returned = ret.getOperands();
  auto pick = [&] {
    return llvm::map_to_vector(results,
                               [&](unsigned at) { return returned[at]; });
  };
  SmallVector<Value> initial = llvm::map_to_vector(
      wrt, [&](int64_t position) { return getArgument(position); });
  SmallVector<Value> final;

  SmallVector<unsigned> bufferArguments(
      llvm::make_filter_range(wrt, [&](int64_t at) { return isBuffer(at); }));
  SmallVector<unsigned> bufferResults =
      llvm::filter_to_vector(results, [&](unsigned at) {
        return isa<MemRefType>(returned[at].getType());
      });
  if (!bufferArguments.empty() || !bufferResults.empty() ||
      passesThroughMemory(*body, initial, pick())) {
    FailureOr<PromotedFunction> promoted =
        promoteBuffersOfFunction(*body, bufferArguments, bufferResults);
    if (failed(promoted))
      return failure();
    returned = promoted->results;
    for (auto [position, value] : llvm::zip_equal(wrt, initial)) {
      if (!isBuffer(position))
        continue;
      const OuterBuffer &outer = *llvm::find_if(
          promoted->outer, [buffer = value](const OuterBuffer &candidate) {
            return candidate.buffer == buffer;
          });
      value = outer.initial;
      if (outer.isWritten) {
        overwritten.push_back(position);
        final.push_back(outer.final);
      }
    }
  }
  sources.emplace(*body, initial);
  outputs.emplace(*body,
                  llvm::to_vector(llvm::concat<const Value>(pick(), final)));
  return success();
}

LogicalResult DerivativeBuilder::startWithAllOutputs(StringRef suffix) {
  FailureOr<SmallVector<unsigned>> floating = getFloatingResults(primal);
  if (failed(floating) || failed(start(suffix, *floating)))
    return failure();
  if (!outputs->get().empty() ||
      llvm::none_of(primal.getArgumentTypes(), isFloatingBuffer))
    return success();
  return emitError(loc) << "cannot differentiate @" << primal.getName()
                        << ": it returns no float, and writes none of the "
                           "buffers in wrt; list its output buffers there too";
}

Value DerivativeBuilder::orZero(Value derivative, Value value) {
  if (derivative)
    return derivative;
  return differentiator.getArithmetic(*body).createZero(builder, loc, value);
}

/// Appends `derivatives` to what `op` returns.
void DerivativeBuilder::returnAlso(func::ReturnOp op, ValueRange derivatives,
                                   ArrayRef<bool> areReached) {
  DictionaryAttr none = builder.getDictionaryAttr({});
  SmallVector<DictionaryAttr> marks(op.getNumOperands(), none);
  op.getOperandsMutable().append(derivatives);
  updateType(op.getParentOp());
  if (!llvm::is_contained(areReached, false))
    return;
  NamedAttribute unreached(attr::kUnreached, builder.getUnitAttr());
  for (bool isReached : areReached)
    marks.push_back(isReached ? none : builder.getDictionaryAttr(unreached));
  op.getParentOp().setAllResultAttrs(marks);
}

/// Gives `block` an argument for the seed of each result.
SmallVector<Value> DerivativeBuilder::addSeeds(Block &block) {
  return llvm::map_to_vector(results, [&](unsigned position) -> Value {
    Type type = primal.getResultTypes()[position];
    Value seed = block.addArgument(getResultDerivativeType(type), loc);
    return isa<MemRefType>(type)
               ? readBuffer(builder, loc, seed, /*snapshot=*/false)
               : seed;
  });
}

/// Builds the reverse sweep before `op`, which then returns the gradients. A
/// gradient buffer that is no seed is added to.
LogicalResult DerivativeBuilder::pullBackInto(func::ReturnOp op,
                                              bool seedsBuffers,
                                              SmallVector<Value> seeds) {
  auto isSeed = [&](int64_t position) {
    return seedsBuffers && llvm::is_contained(overwritten, position);
  };
  SmallVector<Value> buffers(wrt.size());
  for (auto [position, buffer] : llvm::zip_equal(wrt, buffers)) {
    if (isBuffer(position))
      buffer =
          op->getBlock()->addArgument(getArgument(position).getType(), loc);
    if (isSeed(position))
      seeds.push_back(readBuffer(builder, loc, buffer, /*snapshot=*/true));
  }
  Differentiator::Derivatives found = differentiator.pullBack(
      *body, builder, outputs->get().take_front(seeds.size()), seeds,
      sources->get());
  if (failed(found))
    return failure();

  builder.setInsertionPoint(op);
  SmallVector<Value> gradients;
  SmallVector<bool> areReached;
  for (auto [position, source, buffer, gradient] :
       llvm::zip_equal(wrt, sources->get(), buffers, *found)) {
    if (!buffer) {
      gradients.push_back(orZero(gradient, source));
      areReached.push_back(!!gradient);
    } else if (isSeed(position)) {
      writeBuffer(builder, loc, orZero(gradient, source), buffer);
    } else if (gradient) {
      Value held = readBuffer(builder, loc, buffer, /*snapshot=*/false);
      held.getDefiningOp<bufferization::ToTensorOp>().setWritable(true);
      writeBuffer(builder, loc,
                  differentiator.getArithmetic(*body).createAdd(builder, loc,
                                                                held, gradient),
                  buffer);
    }
  }
  returnAlso(op, gradients, areReached);
  return success();
}

LogicalResult DerivativeBuilder::buildGrad(int64_t output) {
  if (failed(checkGradOutput(primal, output)) ||
      failed(start("_grad", static_cast<unsigned>(output))))
    return failure();
  Value one = differentiator.getArithmetic(*body).createSplat(
      builder, loc, getCotangentType(outputs->get().front().getType()), {}, 1);
  return pullBackInto(ret, /*seedsBuffers=*/false, {one});
}

LogicalResult DerivativeBuilder::buildVjp() {
  if (failed(startWithAllOutputs("_vjp")))
    return failure();
  return pullBackInto(ret, /*seedsBuffers=*/true, addSeeds(*body));
}

LogicalResult DerivativeBuilder::buildJvp() {
  if (failed(startWithAllOutputs("_jvp")))
    return failure();
  builder.setInsertionPointToStart(body);
  SmallVector<Value> tangents, buffers;
  for (int64_t position : wrt) {
    Type type = getArgument(position).getType();
    Value tangent = body->addArgument(
        isBuffer(position) ? type : getCotangentType(type), loc);
    bool isWritten = llvm::is_contained(overwritten, position);
    if (isWritten)
      buffers.push_back(tangent);
    tangents.push_back(isBuffer(position)
                           ? readBuffer(builder, loc, tangent, isWritten)
                           : tangent);
  }
  Differentiator::Derivatives found = differentiator.pushForward(
      *body, sources->get(), tangents, outputs->get());
  if (failed(found))
    return failure();

  builder.setInsertionPoint(ret);
  SmallVector<bool> areReached = llvm::map_to_vector(
      ArrayRef(*found).take_front(results.size()), [](Value v) { return !!v; });
  for (auto [tangent, output] : llvm::zip_equal(*found, outputs->get()))
    tangent = orZero(tangent, output);
  for (auto [tangent, buffer] :
       llvm::zip_equal(ArrayRef(*found).take_back(buffers.size()), buffers))
    writeBuffer(builder, loc, tangent, buffer);
  found->truncate(results.size());
  for (auto [tangent, position] : llvm::zip_equal(*found, results)) {
    auto type = dyn_cast<MemRefType>(
        getResultDerivativeType(primal.getResultTypes()[position]));
    if (!type)
      continue;
    Value buffer = memref::AllocOp::create(
        builder, loc, type,
        decomposeMixedValues(createExtents(builder, loc, tangent)).second);
    writeBuffer(builder, loc, std::exchange(tangent, buffer), buffer);
  }
  returnAlso(ret, *found, areReached);
  return success();
}

LogicalResult DerivativeBuilder::buildSplit() {
  if (failed(startWithAllOutputs("_forward")))
    return failure();
  Block *backward = builder.createBlock(&addFunction("_backward").getBody());
  auto backwardRet = func::ReturnOp::create(builder, loc);
  builder.setInsertionPoint(backwardRet);
  if (failed(pullBackInto(backwardRet, /*seedsBuffers=*/true,
                          addSeeds(*backward))))
    return failure();

  // The caller may change its buffers between the two halves.
  body->walk([&](bufferization::ToTensorOp op) {
    builder.setInsertionPoint(op);
    if (!op.getWritable() && isa<MemRefType>(op.getBuffer().getType()))
      op.getBufferMutable().set(copyBuffer(builder, loc, op.getBuffer()));
  });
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
Differentiator::addDerivative(FunctionOpInterface function, DerivativeMode mode,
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
