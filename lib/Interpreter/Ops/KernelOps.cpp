//===- KernelOps.cpp - The code generator's nests and launches ------------===//
//
// These run so that the code generator's passes can be checked. Their dialect
// is private to it, so they are read by name, and as IR/KernelOps.td
// describes them.
//
//===----------------------------------------------------------------------===//

#include "Interpreter/Machine.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

static int64_t getNumber(Operation *op, StringRef name, int64_t absent = 0) {
  auto number = op->getAttrOfType<IntegerAttr>(name);
  return number ? number.getInt() : absent;
}

/// The values of polynomials in the symbols of `nest`, as Sizes/SizesAttr.h
/// packs them.
static SmallVector<int64_t> evaluate(Machine &machine, Operation *nest,
                                     Attribute sizes) {
  ArrayRef<int64_t> packed = cast<DenseI64ArrayAttr>(sizes).asArrayRef();
  SmallVector<int64_t> values(packed.slice(1, packed[0]));
  for (ArrayRef<int64_t> term = packed.drop_front(1 + packed[0]); !term.empty();
       term = term.drop_front(3 + term[2])) {
    int64_t product = term[1];
    for (int64_t symbol : term.slice(3, term[2]))
      product =
          advance(0, product, machine[nest->getOperand(symbol)].getInteger());
    values[term[0]] = advance(values[term[0]], 1, product);
  }
  return values;
}

namespace {
enum class Kind : uint8_t {
  Index,
  Load,
  Reload,
  Store,
  Carry,
  Reduce,
  Dot,
  Other
};
} // namespace

static Kind getKind(Operation *op) {
  return llvm::StringSwitch<Kind>(op->getName().getStringRef())
      .Case("topos_kernel.index", Kind::Index)
      .Case("topos_kernel.load", Kind::Load)
      .Case("topos_kernel.reload", Kind::Reload)
      .Case("topos_kernel.store", Kind::Store)
      .Case("topos_kernel.carry", Kind::Carry)
      .Case("topos_kernel.reduce", Kind::Reduce)
      .Case("topos_kernel.dot", Kind::Dot)
      .Default(Kind::Other);
}

/// The sum of the products of the halves of two words, each half a bf16.
static APInt dot(const APInt &a, const APInt &b) {
  auto low = [](const APInt &word) { return word.shl(16).bitsToFloat(); };
  auto high = [&](const APInt &word) { return low(word.lshr(16)); };
  return APInt::floatToBits((low(a) * low(b)) + (high(a) * high(b)));
}

namespace {
/// An op of a nest's body.
struct Action {
  Kind kind;
  Step step;
  /// The position of an op that has one: `start + strides · loops + offset`.
  int64_t start = 0;
  SmallVector<int64_t> strides = {};
  const Datum *offset = nullptr;
  /// The tensor that it reads or writes.
  const Array *tensor = nullptr;
  int64_t numElements = 0;
};

class Nest {
public:
  Nest(Machine &machine, Operation *op)
      : machine(machine), op(op), body(op->getRegion(0).front()),
        stores(llvm::map_to_vector(
            body.back().getOperands(),
            [](Value stored) { return stored.getDefiningOp(); })),
        results(stores.size()) {}

  Results run() {
    for (auto [result, store] : llvm::zip_equal(results, stores))
      if (Error error =
              machine[store->getOperand(1)].getArray().clone(op).moveInto(
                  result))
        return error;
    // What a carry starts from runs even if a range leaves no step.
    for (Operation &scalar : body.without_terminator())
      if (getKind(&scalar) == Kind::Carry)
        schedule(&scalar);
    before = inside;
    llvm::erase_if(inside,
                   [](Action &each) { return each.kind == Kind::Carry; });
    for (Operation &scalar : body.without_terminator())
      if (scalar.getName().stripDialect() == "range")
        setRange(&scalar);
      else if (getKind(&scalar) != Kind::Store)
        schedule(&scalar);
    // No iteration reloads what it stores itself.
    for (auto [result, store] : llvm::zip_equal(results, stores))
      append(store, store, &result);

    SmallVector<int64_t> space = evaluate(machine, op, op->getAttr("space"));
    ArrayRef<int64_t> extents = space;
    size_t numOrdered = getNumber(op, "ordered");
    SmallVector<int64_t> point(extents.size());
    for (Odometer outer(extents.drop_back(numOrdered)); outer; ++outer) {
      std::fill(llvm::copy(*outer, point.begin()), point.end(), 0);
      if (Error error = reduce(point, extents.take_back(numOrdered)))
        return error;
    }
    return std::move(results);
  }

private:
  /// The strides of `access`, and then its start.
  SmallVector<int64_t> getCoefficients(Operation *access) {
    return evaluate(machine, op, access->getAttr("coefficients"));
  }

  void setRange(Operation *scalar) {
    range = scalar;
    rangeStrides = getCoefficients(range);
    rangeStrides.pop_back();
  }

  bool isInRange(ArrayRef<int64_t> point) {
    if (!range)
      return true;
    int64_t step = advance(0, rangeStrides, point);
    return step >= machine[range->getOperand(0)].getInteger() &&
           step < machine[range->getOperand(1)].getInteger();
  }

  /// Runs the `ordered` loops, which are the last of `point`, and what follows.
  Error reduce(MutableArrayRef<int64_t> point, ArrayRef<int64_t> ordered) {
    // A range of a parallel loop leaves out whole results.
    if (range && !isInRange(point) &&
        !llvm::is_contained(ArrayRef(rangeStrides).take_back(ordered.size()),
                            1))
      return Error::success();
    if (Error error = perform(before, point))
      return error;
    for (Odometer inner(ordered); inner; ++inner) {
      llvm::copy(*inner, point.end() - ordered.size());
      if (!isInRange(point))
        continue;
      if (Error error = perform(inside, point))
        return error;
      // Carries move on together, since one may be the next value of another.
      for (auto &[carry, next, held] : carries)
        held = next->bits;
      for (auto &[carry, next, held] : carries)
        carry->bits = held;
    }
    return perform(after, point);
  }

  /// Appends `scalar` after what it needs. A reload needs the position of its
  /// store, which the body may compute later.
  void schedule(Operation *scalar) {
    if (!scalar || scalar->getBlock() != &body ||
        !scheduled.insert(scalar).second)
      return;
    for (Value operand : scalar->getOperands())
      schedule(operand.getDefiningOp());
    if (getKind(scalar) != Kind::Reload)
      return append(scalar, scalar, nullptr);
    int64_t number = getNumber(scalar, "index");
    for (Value offset : stores[number]->getOperands().drop_front(2))
      schedule(offset.getDefiningOp());
    append(scalar, stores[number], &results[number]);
  }

  /// Appends `scalar`, which has the position of `access`, and works on
  /// `result` if that is given.
  void append(Operation *scalar, Operation *access, const Datum *result) {
    Action action{getKind(scalar), machine.prepare(scalar)};
    if (result || action.kind == Kind::Load || action.kind == Kind::Index) {
      action.strides = getCoefficients(access);
      action.start = action.strides.pop_back_val();
    }
    if (result || action.kind == Kind::Load) {
      action.tensor =
          &(result ? result : action.step.operands.front())->getArray();
      action.numElements = action.tensor->getNumElements();
      for (Value offset : access->getOperands().drop_front(result ? 2 : 1))
        action.offset = &machine[offset];
    }
    if (action.kind == Kind::Reduce)
      carries.push_back(
          {action.step.operands[0], action.step.operands[1], APInt()});

    if (action.kind == Kind::Reduce ||
        llvm::any_of(scalar->getOperands(), [&](Value operand) {
          return late.contains(operand.getDefiningOp());
        }))
      late.insert(scalar);
    (late.contains(scalar) ? after : inside).push_back(std::move(action));
  }

  Error perform(ArrayRef<Action> actions, ArrayRef<int64_t> point) {
    for (const Action &action : actions) {
      const Step &step = action.step;
      if (action.kind == Kind::Other) {
        if (Error error = machine.run(step))
          return error;
      } else if (action.kind == Kind::Dot) {
        step.results[0]->bits =
            dot(step.operands[0]->bits, step.operands[1]->bits);
      } else if (action.kind == Kind::Carry || action.kind == Kind::Reduce) {
        step.results[0]->bits = step.operands[0]->bits;
      } else if (Error error = access(action, point)) {
        return error;
      }
    }
    return Error::success();
  }

  static Error access(const Action &action, ArrayRef<int64_t> point) {
    int64_t position = advance(action.start, action.strides, point);
    if (action.offset)
      position = advance(position, 1, action.offset->getInteger());
    APInt &result = action.step.results[0]->bits;
    if (action.kind == Kind::Index) {
      result = makeIndex(position);
      return Error::success();
    }
    if (position < 0 || position >= action.numElements)
      return failAt(action.step.op,
                    "position " + Twine(position) + " is outside its tensor");
    if (action.kind == Kind::Store)
      action.tensor->store(position, action.step.operands[0]->bits);
    else
      result = action.tensor->load(position);
    return Error::success();
  }

  struct Carry {
    Datum *carry;
    const Datum *next;
    APInt held;
  };

  Machine &machine;
  Operation *op;
  Block &body;
  SmallVector<Operation *> stores;
  Data results;
  /// What runs before the ordered loops, at every point, and after them.
  std::vector<Action> before, inside, after;
  /// Its bounds are values from outside the nest.
  Operation *range = nullptr;
  SmallVector<int64_t> rangeStrides;
  /// The ops that depend on a `topos_kernel.reduce`.
  DenseSet<Operation *> late;
  DenseSet<Operation *> scheduled;
  SmallVector<Carry> carries;
};
} // namespace

/// Whether `nest` keeps the rules that its verifier leaves to the passes.
static bool isWellFormedNest(Operation *nest) {
  Block &body = nest->getRegion(0).front();
  auto isWellFormed = [&](Operation &op) {
    switch (getKind(&op)) {
    case Kind::Load:
      return op.getOperand(0).getParentBlock() != &body;
    case Kind::Store:
      return op.getOperand(1).getParentBlock() != &body && op.hasOneUse() &&
             *op.user_begin() == &body.back();
    case Kind::Reload: {
      uint64_t number = getNumber(&op, "index");
      return number < nest->getNumResults() &&
             op.getResult(0).getType() ==
                 getElementTypeOrSelf(nest->getResult(number));
    }
    default:
      return true;
    }
  };
  return llvm::all_of(body.without_terminator(), isWellFormed);
}

/// Whether `launch` is still on tensors, and its body fits its operands.
static bool isRunnableLaunch(Operation *launch) {
  Block &body = launch->getRegion(0).front();
  TypeRange arguments = body.getArgumentTypes();
  return arguments.front().isIndex() &&
         llvm::equal(arguments.drop_front(), launch->getOperandTypes()) &&
         launch->getNumResults() != 0 &&
         llvm::equal(body.back().getOperandTypes(), launch->getResultTypes());
}

/// Runs the blocks in turn, each on the outputs of the one before.
static Results launch(Machine &machine, Operation *op, Operands x) {
  Data outputs = takeAll(x.take_back(op->getNumResults()));
  for (int64_t block : llvm::seq(getNumber(op, "blocks", /*absent=*/1))) {
    Data arguments = {makeIndex(block)};
    llvm::append_range(arguments, x.drop_back(outputs.size()));
    arguments.append(outputs);
    if (Error error = machine.run(op->getRegion(0), std::move(arguments))
                          .moveInto(outputs))
      return error;
  }
  return outputs;
}

Results interpreter::runKernelOp(Machine &machine, Operation *op, Operands x) {
  StringRef name = op->getName().stripDialect();
  if (name == "nest" && isWellFormedNest(op))
    return Nest(machine, op).run();
  if (name == "launch" && isRunnableLaunch(op))
    return launch(machine, op, x);
  return refuse(op);
}
