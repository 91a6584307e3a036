//===- Func.cpp - Rules of the calls that are not inlined -----------------===//

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Rules/Upstream/Helpers.h"
#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Models.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <iterator>

using namespace mlir;
using namespace topos;

/// Calls the custom rule of the function that `call` calls.
static FailureOr<func::CallOp> callRule(func::CallOp call, ValueRange seeds,
                                        Sweep &sweep) {
  SymbolTableCollection &symbols = sweep.getDifferentiator().getSymbolTables();
  Operation *callee =
      symbols.lookupNearestSymbolFrom(call, call.getCalleeAttr());
  auto name = callee->getAttrOfType<FlatSymbolRefAttr>(attr::kCustomVjp);
  auto rule = name ? symbols.lookupNearestSymbolFrom<func::FuncOp>(callee, name)
                   : nullptr;
  if (!rule)
    return emitError(callee->getLoc())
           << "'" << attr::kCustomVjp << "' must name a function";

  SmallVector<Value> operands(call.getOperands());
  llvm::append_range(operands, call.getResults());
  llvm::append_range(operands, seeds);
  SmallVector<Type> cotangentTypes =
      llvm::map_to_vector(getFloating(call.getOperands()), [](Value value) {
        return getCotangentType(value.getType());
      });
  FunctionType expected = sweep.getBuilder().getFunctionType(
      ValueRange(operands).getTypes(), cotangentTypes);
  if (!canCast(expected.getInputs(), rule.getArgumentTypes()) ||
      !canCast(rule.getResultTypes(), expected.getResults()))
    return emitError(rule.getLoc())
           << "the custom rule " << name << " of " << call.getCalleeAttr()
           << " must have type " << expected << ", but has type "
           << rule.getFunctionType();
  return sweep.create<func::CallOp>(rule,
                                    castAll(sweep.getBuilder(), sweep.getLoc(),
                                            operands, rule.getArgumentTypes()));
}

namespace {
struct CallRule : Rule<CallRule, func::CallOp> {
  void describeFlow(Operation *, Flow &flow) const { flow.assumeWorst(); }

  StringRef getObstacle(Self op) const {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        op, op.getCalleeAttr());
    if (callee && callee->hasAttr(attr::kCustomVjp))
      return {};
    if (!callee || callee.isExternal())
      return "the callee has no body, and no 'topos.custom_vjp' rule";
    if (!canCopyBody(callee))
      return "the callee does not return";
    return "the callee is recursive; write it as a loop, or give it a "
           "'topos.custom_vjp' rule";
  }

  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    llvm::append_range(reads, op->getOperands());
    llvm::append_range(reads, op->getResults());
  }

  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    SmallVector<Value> seeds =
        llvm::map_to_vector(getFloating(op->getResults()), [&](Value result) {
          return sweep.getCotangentOrZero(result);
        });
    FailureOr<func::CallOp> rule = callRule(op, seeds, sweep);
    if (failed(rule))
      return failure();
    for (auto [operand, cotangent] :
         llvm::zip_equal(getFloating(op->getOperands()), rule->getResults()))
      sweep.contribute(operand, cotangent);
    return success();
  }

  /// The transpose of a rule that is linear in its seeds is the forward rule.
  /// It is taken at ones: at zeros a guard would hide an infinite slope.
  LogicalResult forward(Self op, ForwardSweep &sweep) const {
    SmallVector<Value> results = getFloating(op->getResults());
    SmallVector<Value> ones = llvm::map_to_vector(
        results, [&](Value result) { return sweep.createOnes(result); });
    FailureOr<func::CallOp> rule = callRule(op, ones, sweep);
    if (failed(rule))
      return failure();
    unsigned firstSeed = op->getNumOperands() + op->getNumResults();
    SymbolTableCollection &symbols =
        sweep.getDifferentiator().getSymbolTables();
    SmallVector<unsigned> moved;
    for (auto [position, operand] :
         llvm::enumerate(getFloating(op->getOperands())))
      if (sweep.isActive(operand))
        moved.push_back(position);
    if (failed(checkLinear(symbols.lookupNearestSymbolFrom<func::FuncOp>(
                               op, rule->getCalleeAttr()),
                           firstSeed, moved, symbols)))
      return failure();

    SmallVector<Value> tangents =
        llvm::map_to_vector(getFloating(op->getOperands()), [&](Value operand) {
          return sweep.getTangent(operand);
        });
    OpBuilder &builder = sweep.getBuilder();
    tangents =
        castAll(builder, sweep.getLoc(), tangents, rule->getResultTypes());
    Differentiator::Derivatives transposed =
        sweep.getDifferentiator().pullBackOp(
            builder, *rule, tangents,
            [&](unsigned position) { return position >= firstSeed; });
    if (failed(transposed))
      return failure();
    for (auto [result, tangent] :
         llvm::zip_equal(results, llvm::drop_begin(*transposed, firstSeed)))
      sweep.setTangent(result, tangent);

    // Nothing needs the rule's value at those seeds.
    auto isTangent = [&](Value value) {
      return llvm::any_of(
          results, [&](Value y) { return sweep.getTangent(y) == value; });
    };
    SmallVector<Operation *> added(llvm::make_pointer_range(llvm::make_range(
        std::next(op->getIterator()), builder.getInsertionPoint())));
    for (Operation *candidate : llvm::reverse(added))
      if (candidate->use_empty() &&
          llvm::none_of(candidate->getResults(), isTangent))
        candidate->erase();
    return success();
  }
};
} // namespace

void topos::registerFuncDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, func::FuncDialect *) {
    CallRule::attach(*context);
  });
}
