//===- ToposOps.cpp - The topos ops that move or compare ------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Topos/Kernels.h"
#include "Interpreter/Values/Elements.h"
#include "Support/Memory.h"
#include "topos/Dialect/Ops.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cstring>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::Error;
using llvm::Expected;

template <typename T>
static bool holds(Predicate predicate, T a, T b) {
  switch (predicate) {
  case Predicate::Eq:
    return a == b;
  case Predicate::Ne:
    return a != b;
  case Predicate::Lt:
    return a < b;
  case Predicate::Le:
    return a <= b;
  case Predicate::Gt:
    return a > b;
  case Predicate::Ge:
    return a >= b;
  }
  llvm_unreachable("unknown predicate");
}

static bool compare(Predicate predicate, const Tensor &a, const Tensor &b,
                    int64_t i) {
  if (isFloat(a.getElementType()))
    return holds(predicate, a.getAsDouble(i), b.getAsDouble(i));
  if (isUnsigned(a.getElementType()))
    return holds<uint64_t>(predicate, readInteger(a, i), readInteger(b, i));
  return holds(predicate, readInteger(a, i), readInteger(b, i));
}

static Error checkIndices(Operation *op, const Tensor &indices, int64_t vocab) {
  for (int64_t row = 0; row < indices.getNumElements(); ++row) {
    int64_t index = readInteger(indices, row);
    if (index < 0 || index >= vocab)
      return failCheck(op, "index " + Twine(index) + " is outside [0, " +
                               Twine(vocab) + ")");
  }
  return Error::success();
}

static Expected<View> getCheckedWindow(Operation *op, const Tensor &tensor,
                                       int64_t axis, const Tensor &startTensor,
                                       int64_t size) {
  int64_t start = readInteger(startTensor);
  int64_t last = tensor.getShape()[axis] - size;
  if (start < 0 || start > last)
    return failCheck(op, "start " + Twine(start) + " is outside [0, " +
                             Twine(last) + "]");
  return View(tensor).slice(axis, start, size);
}

static Expected<Tensor> updateAt(UpdateAtOp op, MutableArrayRef<Tensor> x) {
  int64_t axis = op.getAxis();
  Expected<Tensor> result = makeWritable(std::move(x[0]));
  if (!result)
    return result;
  Expected<View> window =
      getCheckedWindow(op, *result, axis, x[2], x[1].getShape()[axis]);
  if (!window)
    return window.takeError();
  copy(x[1], *window);
  return result;
}

/// The view of the input whose elements are the result's, if the op is one.
static std::optional<View> getView(Operation *op, View view) {
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case([&](BroadcastOp op) {
        view.shape.assign(op.getShape().begin(), op.getShape().end());
        view.strides.assign(view.shape.size(), 0);
        return view;
      })
      .Case([&](BroadcastAlongOp op) {
        view.insertAxis(op.getAxis(), op.getExtent(), /*stride=*/0);
        return view;
      })
      .Case([&](PermuteOp op) {
        View permuted = view;
        for (auto [axis, source] : llvm::enumerate(op.getOrder())) {
          permuted.shape[axis] = view.shape[source];
          permuted.strides[axis] = view.strides[source];
        }
        return permuted;
      })
      .Case([&](NarrowOp op) {
        return view.slice(op.getAxis(), op.getStart(), op.getLen());
      })
      .Case([&](UnfoldOp op) {
        int64_t axis = op.getAxis();
        view.insertAxis(axis + 1, op.getSize(),
                        view.strides[axis] * op.getDilation());
        return view.slice(axis, 0, op.getType().getShape()[axis], op.getStep());
      })
      .Default(std::nullopt);
}

static Error oneHot(const Tensor &indices, const Tensor &result) {
  Expected<Tensor> mask =
      orOutOfMemory(Tensor::zeros({ElementType::I1, result.getShape()}));
  if (!mask)
    return mask.takeError();
  for (int64_t row = 0; row < indices.getNumElements(); ++row)
    writeBits(*mask, row * result.getShape()[1] + readInteger(indices, row), 1);
  convertElements(*mask, result);
  return Error::success();
}

/// Writes the result of an op that cannot fail and does no arithmetic. Returns
/// false for any other op.
static bool rearrange(Operation *op, ArrayRef<Tensor> x, const Tensor &y) {
  if (isa<IotaOp>(op)) {
    for (int64_t i = 0; i < y.getNumElements(); ++i)
      writeBits(y, i, i);
  } else if (std::optional<View> view = getView(op, x[0])) {
    copy(*view, y);
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    std::memset(y.getData(), 0, y.getByteSize());
    copy(x[0], View(y).slice(pad.getAxis(), pad.getStart(),
                             x[0].getShape()[pad.getAxis()]));
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    concatenate(x, concat.getAxis(), y);
  } else if (isa<GatherOp>(op)) {
    for (int64_t row = 0; row < x[1].getNumElements(); ++row)
      copy(View(x[0]).slice(0, readInteger(x[1], row), 1),
           View(y).slice(0, row, 1));
  } else if (isa<WhereOp>(op)) {
    for (int64_t i = 0; i < y.getNumElements(); ++i) {
      const Tensor &chosen = x[0].getAsDouble(i) != 0 ? x[1] : x[2];
      writeBits(y, i, readBits(chosen, i).getZExtValue());
    }
  } else if (auto comparison = dyn_cast<CompareOp>(op)) {
    for (int64_t i = 0; i < y.getNumElements(); ++i)
      writeBits(y, i, compare(comparison.getPredicate(), x[0], x[1], i));
  } else if (isa<ConvertOp, SelectionOp>(op)) {
    convertElements(x[0], y);
  } else {
    return false;
  }
  return true;
}

static Error writeResult(Operation *op, ArrayRef<Tensor> x, const Tensor &y) {
  if (rearrange(op, x, y))
    return Error::success();
  if (auto narrow = dyn_cast<NarrowAtOp>(op)) {
    Expected<View> window =
        getCheckedWindow(op, x[0], narrow.getAxis(), x[1], narrow.getLen());
    if (window)
      copy(*window, y);
    return window.takeError();
  }
  if (isa<OneHotOp>(op))
    return oneHot(x[0], y);
  return computeWide(
      x, y, [&](ArrayRef<Tensor> operands, const Tensor &result) {
        auto random = dyn_cast<RandomOp>(op);
        if (!random)
          return computeToposOp(op, operands, result);
        auto type = dyn_cast<FloatType>(random.getElementType());
        generateRandom(operands[0], result,
                       type ? static_cast<int>(type.getFPMantissaWidth()) : 0);
      });
}

static Expected<Tensor> runOnTensors(Operation *op, const TensorSpec &spec,
                                     MutableArrayRef<Tensor> operands) {
  // A selection may come from the caller, rather than from a checked op.
  for (auto [type, operand] : llvm::zip(op->getOperandTypes(), operands))
    if (auto selection = dyn_cast<SelectionType>(type))
      if (Error error = checkIndices(op, operand, selection.getVocab()))
        return error;
  if (auto selection = dyn_cast<SelectionOp>(op))
    if (Error error = checkIndices(op, operands[0], selection.getVocab()))
      return error;

  if (isa<DetachOp, ReshapeOp>(op))
    return operands[0].reshape(spec.shape);
  if (auto update = dyn_cast<UpdateAtOp>(op))
    return updateAt(update, operands);

  Expected<Tensor> result = orOutOfMemory(Tensor::allocate(spec));
  if (!result)
    return result;
  if (Error error = writeResult(op, operands, *result))
    return error;
  return result;
}

static bool hasStaticTypes(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), isStaticType) &&
         llvm::all_of(op->getResultTypes(), isStaticType);
}

bool topos::needsPreparing(func::FuncOp function) {
  SymbolTableCollection symbols;
  SetVector<Operation *> reached;
  reached.insert(function);
  auto visit = [&](Operation *op) {
    if (isa_and_present<ToposDialect>(op->getDialect()) &&
        (op->hasTrait<trait::Request>() || !hasStaticTypes(op)))
      return WalkResult::interrupt();
    if (isa<func::CallOp, func::ConstantOp>(op))
      op->getAttrDictionary().walk([&](SymbolRefAttr name) {
        if (Operation *callee = symbols.lookupNearestSymbolFrom(op, name))
          reached.insert(callee);
      });
    return WalkResult::advance();
  };
  for (size_t next = 0; next < reached.size(); ++next)
    if (reached[next]->walk(visit).wasInterrupted())
      return true;
  return false;
}

Results interpreter::runToposOp(Machine &, Operation *op, Operands operands) {
  if (op->hasTrait<trait::Request>())
    return refuse(op, "must be expanded by --topos-autodiff first");
  std::optional<TensorSpec> spec;
  if (op->getNumResults() == 1)
    spec = getHostSpec(op->getResult(0).getType());
  if (!spec || !hasStaticTypes(op))
    return refuse(op, "needs static shapes to be run");
  Type type = op->getResult(0).getType();
  if (auto leaf = dyn_cast<LeafOp>(op))
    return readConstant(op, leaf.getValue(), type);

  SmallVector<Tensor, 3> tensors;
  for (auto [operand, value] : llvm::zip_equal(op->getOperands(), operands))
    if (Error error = value.takeTensor(op, operand.getType())
                          .moveInto(tensors.emplace_back()))
      return error;
  Expected<Tensor> result = runOnTensors(op, *spec, tensors);
  if (!result)
    return result.takeError();
  return give(Datum::fromTensor(std::move(*result), type));
}
