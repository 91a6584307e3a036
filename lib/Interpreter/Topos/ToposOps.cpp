//===- ToposOps.cpp - The topos ops that move or compare ------------------===//

#include "Dialect/IR/ShapeFormulas.h"
#include "Interpreter/Machine.h"
#include "Interpreter/Topos/Kernels.h"
#include "Interpreter/Topos/Shapes.h"
#include "Interpreter/Values/Elements.h"
#include "topos/Dialect/Ops.h"
#include "topos/Support/Interrupts.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::formatv;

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

static Error checkIndices(Operation *op, const Datum &indices, int64_t vocab,
                          bool isStatic) {
  for (int64_t row : llvm::seq(indices.getShape()[0])) {
    int64_t index = readIndex(indices, row);
    if (index < 0 || index >= vocab)
      return failCheck(op,
                       formatv(isStatic ? "index {0} is outside [0, {1})"
                                        : "index {0} is outside a vocab of {1}",
                               index, vocab));
  }
  return Error::success();
}

/// For an op that reads or writes `window`, which has `length` entries.
template <typename Op>
static Error checkStart(Op op, ArrayRef<Datum> x, Value window,
                        int64_t length) {
  int64_t axis = op.getAxis(), last = x[0].getShape()[axis] - length;
  int64_t start = readIndex(x[op.getStartMutable().getOperandNumber()]);
  if (start >= 0 && start <= last)
    return Error::success();
  bool isStatic = !op.getInput().getType().isDynamicDim(axis) &&
                  !cast<ShapedType>(window.getType()).isDynamicDim(axis);
  return failCheck(op, formatv(isStatic ? "start {0} is outside [0, {1}]"
                                        : "start {0} is outside the range from "
                                          "0 to {1}",
                               start, last));
}

/// `shape` is that of the result.
static Error checkOperands(Operation *op, ArrayRef<Datum> x,
                           ArrayRef<int64_t> shape) {
  // A selection may come from the caller, rather than from a checked op.
  for (auto [value, operand] : llvm::zip_equal(op->getOperands(), x))
    if (isa<SelectionType>(value.getType()))
      if (Error error = checkIndices(op, operand, getVocab(value, operand),
                                     /*isStatic=*/true))
        return error;
  if (auto selection = dyn_cast<SelectionOp>(op))
    return checkIndices(op, x[0], shape[1], selection.getSizes().empty());
  if (auto narrow = dyn_cast<NarrowAtOp>(op))
    return checkStart(narrow, x, narrow, shape[narrow.getAxis()]);
  if (auto update = dyn_cast<UpdateAtOp>(op))
    return checkStart(update, x, update.getUpdate(),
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

/// Where the window of a `narrow` or a `pad` starts.
template <typename Op>
static int64_t getStart(Op op, ArrayRef<Datum> x) {
  return ShapedType::isStatic(op.getStart()) ? op.getStart()
                                             : x[1].getInteger();
}

/// The view of its input that is the result, of `shape`, if `op` is known as
/// one.
static std::optional<Array> getView(Operation *op, ArrayRef<Datum> operands,
                                    ArrayRef<int64_t> shape) {
  Array x = operands[0].getArray();
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case([&](BroadcastOp) {
        x.shape = Index(shape);
        x.strides = Index(x.shape.size());
        return x;
      })
      .Case([&](BroadcastAlongOp op) {
        return insertAxis(x, op.getAxis(), shape[op.getAxis()], /*stride=*/0);
      })
      .Case([&](PermuteOp op) { return x.permute(op.getOrder()); })
      .Case([&](ReverseOp op) {
        int64_t extent = x.shape[op.getAxis()];
        return x.slice(op.getAxis(), extent - 1, extent, /*step=*/-1);
      })
      .Case([&](NarrowOp op) {
        return x.slice(op.getAxis(), getStart(op, operands),
                       shape[op.getAxis()]);
      })
      .Case([&](UnfoldOp op) {
        int64_t axis = op.getAxis(), count = shape[axis];
        return insertAxis(x.slice(axis, 0, count, op.getStep()), axis + 1,
                          op.getSize(),
                          advance(0, x.strides[axis], op.getDilation()));
      })
      .Default(std::nullopt);
}

static void putWindow(const Array &window, const Array &y, int64_t axis,
                      int64_t start) {
  if (window.getNumElements() != 0)
    y.slice(axis, start, window.shape[axis]).copyFrom(window);
}

/// Writes the result of an op that only moves elements, or else returns false.
static bool rearrange(Operation *op, ArrayRef<Datum> x, const Array &y) {
  if (isa<IotaOp>(op))
    return false;
  const Array &input = x[0].getArray();
  if (std::optional<Array> view = getView(op, x, y.shape)) {
    y.copyFrom(*view);
  } else if (auto narrow = dyn_cast<NarrowAtOp>(op)) {
    y.copyFrom(input.slice(narrow.getAxis(), readIndex(x[1]),
                           y.shape[narrow.getAxis()]));
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    std::memset(y.base, 0, y.storage.getByteSize());
    putWindow(input, y, pad.getAxis(), getStart(pad, x));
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
        (op->hasTrait<trait::Request>() ||
         (!hasStaticTypes(op) && failed(ShapeFormulas::of(op)))))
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

/// How the host holds `result`, which has `shape`.
static TensorSpec getSpec(Value result, ArrayRef<int64_t> shape) {
  if (isa<SelectionType>(result.getType()))
    return {ElementType::I64, shape.front()};
  return {getHostSpec(result.getType())->elementType, shape};
}

static Results runMatrixOp(Operation *op, ArrayRef<Datum> x,
                           ArrayRef<Index> shapes) {
  SmallVector<Tensor> y;
  Data results;
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), shapes)) {
    if (Error error =
            Tensor::allocate(getSpec(result, shape)).moveInto(y.emplace_back()))
      return error;
    results.push_back(Datum::fromTensor(y.back(), result.getType()));
  }
  if (y.front().getNumElements() != 0)
    computeMatrixOp(op, toTensors(x), y);
  return results;
}

Results interpreter::runToposOp(Machine &, Operation *op, Operands x) {
  if (op->hasTrait<trait::Request>())
    return refuse(op, "must be expanded by --topos-autodiff first");
  Type type = op->getResult(0).getType();
  if (auto leaf = dyn_cast<LeafOp>(op))
    return readConstant(op, leaf.getValue(), type);
  Expected<SmallVector<Index, 1>> shapes = findResultShapes(op, x);
  if (!shapes)
    return shapes.takeError();
  if (isa<CholeskyOp, EighOp, LuOp, QrOp, SolveLowerOp, SolveOp>(op))
    return runMatrixOp(op, x, *shapes);
  ArrayRef<int64_t> shape = shapes->front();
  if (Error error = checkOperands(op, x, shape))
    return error;

  // These give the storage of their input.
  if (isa<DetachOp, ExpectOp, ReshapeOp>(op))
    return give(
        Datum::fromTensor(x[0].getArray().storage.reshape(shape), type));
  if (auto update = dyn_cast<UpdateAtOp>(op)) {
    if (Error error = x[0].makeWritable(op))
      return error;
    putWindow(x[1].getArray(), x[0].getArray(), update.getAxis(),
              readIndex(x[2]));
    return give(std::move(x[0]));
  }

  Expected<Tensor> y = Tensor::allocate(getSpec(op->getResult(0), shape));
  if (!y)
    return y.takeError();
  Datum result = Datum::fromTensor(*y, type);
  if (isa<SelectionOp>(op))
    result.bits = makeIndex(shape.back());
  if (y->getNumElements() == 0 || rearrange(op, x, result.getArray()))
    return give(std::move(result));
  if (Error error =
          compute(op, toTensors(x.drop_back(getSizeOperands(op).size())), *y))
    return error;
  return give(std::move(result));
}
