//===- ToposToLinalg.cpp - The conversion pass ----------------------------===//
//
// Each op is replaced where it stands, with casts to and from the lowered
// types. A second walk then gives every value its lowered type, which carries
// selections through any op that only passes them on, and drops the casts.
//
//===----------------------------------------------------------------------===//

#include "Conversion/Lowering.h"
#include "topos/Conversion/Passes.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/MathExtras.h"

namespace topos {
#define GEN_PASS_DEF_CONVERTTOPOSTOLINALGPASS
#include "topos/Conversion/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

Type lowering::lowerType(Type type) {
  MLIRContext *context = type.getContext();
  if (auto selection = dyn_cast<SelectionType>(type)) {
    bool isNarrow = llvm::isInt<32>(selection.getVocab());
    return RankedTensorType::get({selection.getCount()},
                                 IntegerType::get(context, isNarrow ? 32 : 64));
  }
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(context, integer.getWidth());
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor || !tensor.getElementType().isInteger())
    return type;
  return tensor.clone(lowerType(tensor.getElementType()));
}

Value lowering::castTo(LinalgBuilder &b, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

static LogicalResult lowerOp(Operation *op, bool widensLongScatters) {
  if (isa<GradOp, VjpOp, JvpOp>(op))
    return op->emitOpError("must be expanded by --topos-autodiff first");
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (!isStaticType(value.getType()))
      return op->emitOpError("needs static shapes to be lowered, but has ")
             << value.getType();

  LinalgBuilder b(op, widensLongScatters);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(castTo(b, lowerType(operand.getType()), operand));
  for (auto lower :
       {lowerElementwise, lowerView, lowerReduction, lowerRows, lowerSource}) {
    if (Value lowered = lower(b, op, operands)) {
      Value result = op->getResult(0);
      result.replaceAllUsesWith(castTo(b, result.getType(), lowered));
      op->erase();
      return success();
    }
  }
  return op->emitOpError("has no lowering");
}

/// The first type of a value that `op` takes or gives and that lowering
/// changes.
static Type findTypeToLower(Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (lowerType(value.getType()) != value.getType())
      return value.getType();
  return {};
}

/// Whether `op` means the same on the lowered types.
static bool acceptsLoweredTypes(Operation *op) {
  return isa_and_present<ToposDialect, BuiltinDialect, arith::ArithDialect,
                         cf::ControlFlowDialect, func::FuncDialect,
                         linalg::LinalgDialect, scf::SCFDialect,
                         tensor::TensorDialect>(op->getDialect());
}

static void lowerTypesOf(Operation *op) {
  for (Value result : op->getResults())
    result.setType(lowerType(result.getType()));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Value argument : block.getArguments())
        argument.setType(lowerType(argument.getType()));

  if (auto function = dyn_cast<func::FuncOp>(op)) {
    function.setFunctionType(function.getFunctionType().clone(
        llvm::map_to_vector(function.getArgumentTypes(), lowerType),
        llvm::map_to_vector(function.getResultTypes(), lowerType)));
  } else if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto elements = dyn_cast<ElementsAttr>(constant.getValue()))
      constant.setValueAttr(lowerElements(elements));
  } else if (isa<UnrealizedConversionCastOp>(op) &&
             llvm::equal(llvm::map_range(op->getOperandTypes(), lowerType),
                         op->getResultTypes())) {
    op->replaceAllUsesWith(op->getOperands());
    op->erase();
  }
}

namespace {
struct ConvertToposToLinalgPass
    : topos::impl::ConvertToposToLinalgPassBase<ConvertToposToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    bool mustLowerTypes = false;
    Operation *obstacle = nullptr;
    getOperation().walk([&](Operation *op) {
      if (isa_and_present<ToposDialect>(op->getDialect())) {
        mustLowerTypes |= bool(findTypeToLower(op));
      } else if (!acceptsLoweredTypes(op) && findTypeToLower(op)) {
        obstacle = op;
      }
    });
    if (obstacle && mustLowerTypes) {
      obstacle->emitOpError("must be lowered first: it uses ")
          << findTypeToLower(obstacle) << ", which this pass changes";
      return signalPassFailure();
    }

    lowerSparseUpdates(getOperation(), widenLongScatters);
    WalkResult walk = getOperation().walk([&](Operation *op) -> WalkResult {
      return isa_and_present<ToposDialect>(op->getDialect())
                 ? lowerOp(op, widenLongScatters)
                 : success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    if (!obstacle)
      getOperation().walk(lowerTypesOf);
  }
};
} // namespace
