//===- ToposToStableHLO.cpp - Functions and control flow in StableHLO -----===//

#include "Conversion/ToposToStableHLO/Translations.h"

#include "Conversion/Expansions.h"
#include "topos/Conversion/Passes.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace topos {
#define GEN_PASS_DEF_EMITSTABLEHLOPASS
#include "topos/Conversion/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::hlo;

using Values = SmallVector<Value>;

static SmallVector<Type> convertTypes(TypeRange types) {
  return llvm::map_to_vector(
      types, [](Type type) -> Type { return convertType(type); });
}

/// `value` as dense elements of `type`, or null.
static DenseElementsAttr toElements(Attribute value, RankedTensorType type) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    bool isSplat = false;
    // A resource has a byte for each i1, and dense elements have a bit.
    if (type.getElementType().isInteger(1) &&
        resource.getData().size() == static_cast<size_t>(type.getNumElements()))
      return DenseElementsAttr::get(
          type, ArrayRef<bool>(llvm::to_vector_of<bool>(resource.getData())));
    return DenseElementsAttr::isValidRawBuffer(type, resource.getData(),
                                               isSplat)
               ? DenseElementsAttr::getFromRawBuffer(type, resource.getData())
               : nullptr;
  }
  if (auto number = dyn_cast<IntegerAttr>(value))
    return DenseElementsAttr::get(type, number.getValue());
  if (isa<FloatAttr>(value))
    return DenseElementsAttr::get(type, value);
  if (auto dense = dyn_cast<DenseElementsAttr>(value))
    return dense.getType() == type
               ? dense
               : DenseElementsAttr::getFromRawBuffer(type, dense.getRawData());
  auto sparse = dyn_cast<SparseElementsAttr>(value);
  if (!sparse)
    return nullptr;
  auto elements = llvm::to_vector(sparse.getValues<Attribute>());
  return toElements(DenseElementsAttr::get(sparse.getType(), elements), type);
}

namespace {
/// Builds the StableHLO of a function beside it.
class Translator {
public:
  explicit Translator(func::FuncOp function)
      : function(function), b(function.getLoc(), function) {}

  /// The caller is to erase the original.
  LogicalResult run() {
    if (failed(check()))
      return failure();
    auto twin = func::FuncOp::create(
        b, function.getName(),
        b.getFunctionType(convertTypes(function.getArgumentTypes()),
                          convertTypes(function.getResultTypes())));
    twin.setVisibility(function.getVisibility());
    b.setInsertionPointToStart(twin.addEntryBlock());
    Values results = translate(function.front(), twin.getArguments());
    func::ReturnOp::create(b, results);
    return failure(hasFailed);
  }

private:
  LogicalResult check() {
    if (!function.getBody().hasOneBlock())
      return function.emitError("has no StableHLO form: it ")
             << (function.isExternal() ? "is only declared" : "has branches");
    auto checkTypes = [](Operation *op, TypeRange types) {
      for (Type type : types)
        if (!convertType(type))
          return WalkResult(op->emitOpError("has no StableHLO form: ")
                            << type
                            << " is no scalar or tensor of a static shape, "
                               "with elements that StableHLO has");
      return WalkResult::advance();
    };
    return failure(
        checkTypes(function, function.getArgumentTypes()).wasInterrupted() ||
        function
            .walk([&](Operation *op) {
              if (!getSizeOperands(op).empty())
                return WalkResult(op->emitOpError(
                    "has no StableHLO form: a size of it is not a number"));
              return checkTypes(op, op->getResultTypes());
            })
            .wasInterrupted());
  }

  Values lookUp(ValueRange originals) {
    return llvm::map_to_vector(
        originals, [&](Value original) { return values.lookup(original); });
  }

  /// Returns the operands of the terminator.
  Values translate(Block &block, ValueRange arguments) {
    values.map(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator()) {
      b.setLoc(op.getLoc());
      values.map(op.getResults(), translate(&op, lookUp(op.getOperands())));
    }
    return lookUp(block.getTerminator()->getOperands());
  }

  Values translate(Operation *op, ValueRange operands) {
    return llvm::TypeSwitch<Operation *, Values>(op)
        .Case([](cf::AssertOp) { return Values(); })
        .Case([&](func::CallOp call) {
          return func::CallOp::create(b, call.getCallee(),
                                      convertTypes(call.getResultTypes()),
                                      operands)
              .getResults();
        })
        .Case<scf::ForOp, scf::IfOp, scf::WhileOp>(
            [&](auto own) { return translateRegions(own, operands); })
        .Default([&](Operation *) {
          Value result =
              op->getNumResults() == 1 ? translateValue(op, operands) : Value();
          return result ? Values{result} : refuse(op);
        });
  }

  Value translateValue(Operation *op, ValueRange operands) {
    RankedTensorType type = convertType(op->getResult(0).getType());
    if (Attribute value; matchPattern(op, m_Constant(&value))) {
      DenseElementsAttr elements = toElements(value, type);
      return elements ? b.constant(elements) : Value();
    }
    if (isa_and_present<ToposDialect>(op->getDialect()))
      return translateToposOp(b, op, type, operands);
    return translateUpstreamOp(b, op, type, operands);
  }

  /// Reports the first op that cannot be translated, and goes on with zeros.
  Values refuse(Operation *op) {
    if (!std::exchange(hasFailed, true))
      op->emitOpError("has no StableHLO form; only topos ops, scf's loops and "
                      "branches, and simple ops of arith, math and tensor do");
    return llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
      return b.integer(convertType(type), 0);
    });
  }

  Values loop(ValueRange starts, function_ref<Value(ValueRange)> goesOn,
              function_ref<Values(ValueRange)> trip) {
    Operation *op = b.createOp("while", starts.getTypes(), starts, {}, 2);
    b.fill(op->getRegion(0), starts.getTypes(),
           [&](ValueRange carried) { return Values{goesOn(carried)}; });
    b.fill(op->getRegion(1), starts.getTypes(), trip);
    return op->getResults();
  }

  Values translateRegions(scf::ForOp op, ValueRange operands) {
    if (op.getUnsignedCmp())
      return refuse(op);
    Value end = operands[1], step = operands[2];
    Values starts = operands.drop_front(2);
    starts.front() = operands[0];
    Values results = loop(
        starts,
        [&](ValueRange carried) { return b.compare("LT", carried[0], end); },
        [&](ValueRange carried) {
          Values next = translate(*op.getBody(), carried);
          // A counter that would wrap around has passed the end.
          Value counter = b.map("add", {carried[0], step});
          Value wraps = b.compare("LT", counter, carried[0]);
          next.insert(next.begin(), b.select(wraps, end, counter));
          return next;
        });
    results.erase(results.begin());
    return results;
  }

  /// The condition and what it forwards are carried, so the first region runs
  /// once ahead of the loop, and then at the end of each trip.
  Values translateRegions(scf::WhileOp op, ValueRange operands) {
    Values results = loop(
        translate(*op.getBeforeBody(), operands),
        [](ValueRange carried) { return carried[0]; },
        [&](ValueRange carried) {
          return translate(*op.getBeforeBody(),
                           translate(*op.getAfterBody(), carried.drop_front()));
        });
    results.erase(results.begin());
    return results;
  }

  Values translateRegions(scf::IfOp op, ValueRange condition) {
    if (op.getNumResults() == 0)
      return {};
    Operation *branch =
        b.createOp("if", convertTypes(op.getResultTypes()), condition, {}, 2);
    for (unsigned side : {0, 1})
      b.fill(branch->getRegion(side), {}, [&](ValueRange) {
        return translate(op->getRegion(side).front(), {});
      });
    return branch->getResults();
  }

  func::FuncOp function;
  HloBuilder b;
  IRMapping values;
  bool hasFailed = false;
};

struct EmitStableHLOPass
    : topos::impl::EmitStableHLOPassBase<EmitStableHLOPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, func::FuncDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
    // A context must not change once its passes run.
    registry.addExtension(+[](MLIRContext *context, func::FuncDialect *) {
      context->allowUnregisteredDialects();
    });
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    expandSolves(module);
    module.walk([](Operation *op) {
      if (!hasStaticTypes(op) || isa<CholeskyOp, SolveLowerOp>(op))
        return;
      IRRewriter rewriter(op);
      if (Values results = expand(rewriter, op, op->getOperands());
          !results.empty())
        rewriter.replaceOp(op, results);
    });
    for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (!function)
        op.emitOpError("has no StableHLO form: it is no func.func");
      if (!function || failed(Translator(function).run()))
        return signalPassFailure();
      function.erase();
    }
    module->setDiscardableAttrs(ArrayRef<NamedAttribute>());

    // XLA runs the function of this name.
    SymbolTable symbols(module);
    auto entries = llvm::make_filter_range(
        module.getOps<func::FuncOp>(),
        [](func::FuncOp function) { return function.isPublic(); });
    if (llvm::hasSingleElement(entries) && !symbols.lookup("main"))
      (void)symbols.rename(*entries.begin(), "main");
  }
};
} // namespace
