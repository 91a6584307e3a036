//===- ToposOps.cpp - The topos ops that move or compare ------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Topos/Kernels.h"
#include "Interpreter/Values/Elements.h"
#include "topos/Dialect/Ops.h"
#include "topos/Support/Interrupts.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cstring>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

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

/// Entry `position` of some indices, or the start of a window.
static int64_t readIndex(const Datum &indices, int64_t position = 0) {
  return indices.isArray() ? readInteger(indices.getArray().storage, position)
                           : indices.getInteger();
}

//===----------------------------------------------------------------------===//
// Run-time checks
//===----------------------------------------------------------------------===//

static Error checkIndices(Operation *op, const Datum &indices, int64_t vocab) {
  for (int64_t row : llvm::seq(indices.getShape()[0]))
    if (int64_t index = readIndex(indices, row); index < 0 || index >= vocab)
      return failCheck(op, "index " + Twine(index) + " is outside [0, " +
                               Twine(vocab) + ")");
  return Error::success();
}

static Error checkStart(Operation *op, int64_t start, int64_t last) {
  if (start < 0 || start > last)
    return failCheck(op, "start " + Twine(start) + " is outside [0, " +
                             Twine(last) + "]");
  return Error::success();
}

static Error checkOperands(Operation *op, ArrayRef<Datum> x) {
  // A selection may come from the caller, rather than from a checked op.
  for (auto [type, operand] : llvm::zip_equal(op->getOperandTypes(), x))
    if (auto selection = dyn_cast<SelectionType>(type))
      if (Error error = checkIndices(op, operand, selection.getVocab()))
        return error;
  if (auto selection = dyn_cast<SelectionOp>(op))
    return checkIndices(op, x[0], selection.getVocab());
  if (auto narrow = dyn_cast<NarrowAtOp>(op))
    return checkStart(op, readIndex(x[1]),
                      x[0].getShape()[narrow.getAxis()] - narrow.getLen());
  if (auto update = dyn_cast<UpdateAtOp>(op))
    return checkStart(op, readIndex(x[2]),
                      x[0].getShape()[update.getAxis()] -
                          x[1].getShape()[update.getAxis()]);
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

static Array insertAxis(Array view, int64_t axis, int64_t size,
                        int64_t stride) {
  view.shape.insert(view.shape.begin() + axis, size);
  view.strides.insert(view.strides.begin() + axis, stride);
  return view;
}

/// The view of `x` whose elements are the result's, if `op` is known as one.
static std::optional<Array> getView(Operation *op, Array x) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case([&](BroadcastOp op) {
        x.shape = Index(op.getShape());
        x.strides = Index(x.shape.size());
        return x;
      })
      .Case([&](BroadcastAlongOp op) {
        return insertAxis(x, op.getAxis(), op.getExtent(), /*stride=*/0);
      })
      .Case([&](PermuteOp op) { return x.permute(op.getOrder()); })
      .Case([&](ReverseOp op) {
        int64_t extent = x.shape[op.getAxis()];
        return x.slice(op.getAxis(), extent - 1, extent, /*step=*/-1);
      })
      .Case([&](NarrowOp op) {
        return x.slice(op.getAxis(), op.getStart(), op.getLen());
      })
      .Case([&](UnfoldOp op) {
        int64_t axis = op.getAxis(), count = op.getType().getShape()[axis];
        return insertAxis(x.slice(axis, 0, count, op.getStep()), axis + 1,
                          op.getSize(),
                          advance(0, x.strides[axis], op.getDilation()));
      })
      .Default(std::nullopt);
}

static void putWindow(const Array &window, const Array &y, int64_t axis,
                      int64_t start) {
  y.slice(axis, start, window.shape[axis]).copyFrom(window);
}

/// Writes the result of an op that only moves elements, or else returns false.
static bool rearrange(Operation *op, ArrayRef<Datum> x, const Array &y) {
  if (x.empty())
    return false;
  const Array &input = x[0].getArray();
  if (std::optional<Array> view = getView(op, input)) {
    y.copyFrom(*view);
  } else if (auto narrow = dyn_cast<NarrowAtOp>(op)) {
    y.copyFrom(input.slice(narrow.getAxis(), readIndex(x[1]), narrow.getLen()));
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    std::memset(y.base, 0, y.storage.getByteSize());
    putWindow(input, y, pad.getAxis(), pad.getStart());
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    int64_t start = 0;
    for (const Datum &part : x) {
      putWindow(part.getArray(), y, concat.getAxis(), start);
      start += part.getShape()[concat.getAxis()];
    }
  } else if (isa<GatherOp>(op)) {
    int64_t width = y.strides[0] * y.elementBytes;
    for (int64_t row = 0; row < y.shape[0] && !isInterruptedAt(row); ++row)
      std::memcpy(y.base + row * width,
                  input.base + readIndex(x[1], row) * width, width);
  } else if (isa<PutOp>(op)) {
    y.copyFrom(input);
    for (int64_t row = 0; row < x[1].getShape()[0] && !isInterruptedAt(row);
         ++row)
      putWindow(x[1].getArray().slice(0, row, 1), y, /*axis=*/0,
                readIndex(x[2], row));
  } else {
    return false;
  }
  return true;
}

static Error oneHot(const Tensor &indices, const Tensor &result) {
  Expected<Tensor> mask = Tensor::zeros({ElementType::I1, result.getShape()});
  if (!mask)
    return mask.takeError();
  for (int64_t row = 0; row < indices.getNumElements(); ++row)
    writeBits(*mask, row * result.getShape()[1] + readInteger(indices, row), 1);
  convertElements(*mask, result);
  return Error::success();
}

static Error compute(Operation *op, ArrayRef<Tensor> x, const Tensor &y) {
  if (isa<IotaOp>(op)) {
    for (int64_t i = 0; i < y.getNumElements(); ++i)
      writeBits(y, i, i);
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
  } else if (isa<OneHotOp>(op)) {
    return oneHot(x[0], y);
  } else {
    return computeWide(x, y, [&](ArrayRef<Tensor> x, const Tensor &y) -> Error {
      auto random = dyn_cast<RandomOp>(op);
      if (!random)
        return computeToposOp(op, x, y) ? Error::success() : refuse(op);
      auto type = dyn_cast<FloatType>(random.getElementType());
      generateRandom(x[0], y,
                     type ? static_cast<int>(type.getFPMantissaWidth()) : 0);
      return Error::success();
    });
  }
  return Error::success();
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

static SmallVector<Tensor> toTensors(ArrayRef<Datum> operands) {
  return llvm::map_to_vector(operands, [](const Datum &operand) {
    return operand.getArray().storage.reshape(operand.getShape());
  });
}

static Results runMatrixOp(Operation *op, ArrayRef<Datum> x) {
  SmallVector<Tensor> y;
  Data results;
  for (Type type : op->getResultTypes()) {
    if (Error error =
            Tensor::allocate(*getHostSpec(type)).moveInto(y.emplace_back()))
      return error;
    results.push_back(Datum::fromTensor(y.back(), type));
  }
  computeMatrixOp(op, toTensors(x), y);
  return results;
}

Results interpreter::runToposOp(Machine &, Operation *op, Operands x) {
  if (op->hasTrait<trait::Request>())
    return refuse(op, "must be expanded by --topos-autodiff first");
  if (isa<CholeskyOp, EighOp, LuOp, QrOp, SolveLowerOp, SolveOp>(op) &&
      hasStaticTypes(op))
    return runMatrixOp(op, x);
  std::optional<TensorSpec> spec;
  if (op->getNumResults() == 1)
    spec = getHostSpec(op->getResult(0).getType());
  if (!spec || !hasStaticTypes(op))
    return refuse(op, "needs static shapes to be run");
  Type type = op->getResult(0).getType();
  if (auto leaf = dyn_cast<LeafOp>(op))
    return readConstant(op, leaf.getValue(), type);
  if (Error error = checkOperands(op, x))
    return error;

  // These give the storage of their input.
  if (isa<DetachOp, ReshapeOp>(op))
    return give(
        Datum::fromTensor(x[0].getArray().storage.reshape(spec->shape), type));
  if (auto update = dyn_cast<UpdateAtOp>(op)) {
    if (Error error = x[0].makeWritable(op))
      return error;
    putWindow(x[1].getArray(), x[0].getArray(), update.getAxis(),
              readIndex(x[2]));
    return give(std::move(x[0]));
  }

  Expected<Tensor> y = Tensor::allocate(*spec);
  if (!y)
    return y.takeError();
  Datum result = Datum::fromTensor(*y, type);
  if (rearrange(op, x, result.getArray()))
    return give(std::move(result));
  if (Error error = compute(op, toTensors(x), *y))
    return error;
  return give(std::move(result));
}
