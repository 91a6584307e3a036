//===- LinalgSweeps.cpp - Derivatives of structured ops -------------------===//
//
// A derivative runs over the same iteration space as the op, with the scalar
// derivative of its body as the body. The cotangent of an input is added up
// through the map by which that input was read. So the gradient of a
// contraction is a contraction. That of a window would scatter back over the
// window, which Convolutions.cpp gathers instead.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Rules/Linalg/LinalgBody.h"
#include "Autodiff/Rules/Linalg/Ties.h"
#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Term.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

using Term = ArithTerm;

/// Returns the real or complex type `a`, with the precision of `b` if that is
/// higher.
static Type getWider(Type a, Type b) {
  FloatType real = getRealType(b);
  if (real.getWidth() <= getRealType(a).getWidth())
    return a;
  return isa<ComplexType>(a) ? Type(ComplexType::get(real)) : real;
}

/// Converts `term` for a sum in `wide`, without rounding it first. A product
/// stays next to its addition, as in any contraction.
static Term toSummand(Sweep &sweep, Value term, Type wide) {
  if (term.getType() == wide)
    return {sweep, term};
  if (auto narrowing = term.getDefiningOp<arith::TruncFOp>())
    term = narrowing.getIn();
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product || getWider(term.getType(), wide) == term.getType())
    return convert(Term(sweep, term), wide);
  Term lhs = convert(Term(sweep, product.getLhs()), wide);
  return lhs * convert(Term(sweep, product.getRhs()), wide);
}

namespace {
/// A copy of the body of an op, to be turned into the body of a derivative.
class BodyCopy : public Iteration {
public:
  BodyCopy(const LinalgBody &body, Sweep &sweep)
      : Iteration(sweep.getBuilder(), sweep.getLoc(), body.space), body(body),
        sweep(sweep) {
    for (OpOperand &operand : body.op->getOpOperands())
      if (Value argument = body.getArgument(operand))
        mapping.map(argument, load(operand.get(),
                                   body.op.getMatchingIndexingMap(&operand)));
    for (Operation &op : body.op.getBlock()->without_terminator()) {
      Operation *copy = sweep.getBuilder().clone(op, mapping);
      if (body.isContracted(&op))
        copy->setAttr(attr::kContracted, UnitAttr::get(op.getContext()));
    }
    pin(llvm::map_to_vector(body.outputs, [&](const Output &output) {
      return mapping.lookupOrDefault(output.term);
    }));
  }

  /// What stands for `source` in the copy.
  Value get(const Source &source) const {
    return source.operand ? mapping.lookup(body.getArgument(*source.operand))
                          : source.value;
  }

  Term getTerm(const Output &output) {
    return {sweep, getPinned(&output - body.outputs.data())};
  }

  Term loadAt(const Output &output, Value tensor) {
    return {sweep, load(tensor, output.map)};
  }

  Term isTie(const Output &output) {
    return topos::isTie(getTerm(output), loadAt(output, output.result));
  }

  /// Cuts the code down to what `derivative` needs, which it returns. What the
  /// op has written to a result is loaded instead of computed again.
  Value settle(Value derivative) {
    Operation *terminator = getBlock().getTerminator();
    terminator->insertOperands(body.outputs.size(), derivative);
    for (const Output &output : body.outputs)
      if (Value term = getTerm(output); output.update == Update::Write &&
                                        term.getDefiningOp() &&
                                        term.getParentBlock() == &getBlock())
        term.replaceAllUsesWith(loadAt(output, output.result));
    prune(getPinned(body.outputs.size()));
    for (Operation &op : getBlock())
      op.removeDiscardableAttr(attr::kContracted);
    return getPinned(0);
  }

private:
  const LinalgBody &body;
  Sweep &sweep;
  IRMapping mapping;
};

/// What the two rules share.
class StructuredSweep {
protected:
  StructuredSweep(const LinalgBody &body, Sweep &sweep)
      : body(body), sweep(sweep), builder(sweep.getBuilder()),
        loc(sweep.getLoc()), sources(body.getSources(sweep.getActivity())) {}

  Value overwrite(BodyCopy &copy, Value entry, const Output &output,
                  Value rest);
  Value keepInitialTies(const Output &output, Value tensor);
  Value divideAmongTies(const Output &output, Value tensor);

  const LinalgBody &body;
  Sweep &sweep;
  OpBuilder &builder;
  Location loc;
  SmallVector<Source> sources;
};
} // namespace

/// Finishes `copy` as a tensor that holds `entry` wherever the op writes to
/// `output`, and `rest` elsewhere. Either may be null, for zeros.
Value StructuredSweep::overwrite(BodyCopy &copy, Value entry,
                                 const Output &output, Value rest) {
  Value init = output.init->get();
  if (!entry)
    entry = copy.settle(sweep.createZero(getElementTypeOrSelf(init)));
  OpBuilder outside(copy.getBlock().getParentOp());
  if (body.space.isBijective(output.map, init.getType()))
    return copy.finishWriting(entry, createEmptyLike(outside, loc, init),
                              output.map);

  // Upstream drops the contents of an output that the body does not read, even
  // where no point writes. So add, instead of writing over `rest`.
  Value written =
      copy.finishAdding(entry, createZerosLike(outside, loc, init), output.map);
  if (!rest)
    return written;
  Value marks = createZerosLike(builder, loc, init);
  Iteration marking(builder, loc, body.space);
  Term zero(sweep, sweep.createZero(getElementTypeOrSelf(init)));
  marks = marking.finishAdding(zero.constant(1), marks, output.map);
  return mapEntries(
      builder, loc, {marks, written, rest}, [&](ArrayRef<Value> at) {
        Term mark(sweep, at[0]);
        return Value(where(compare(Comparison::OEQ, mark, mark.constant(1)),
                           at[1], at[2]));
      });
}

/// Returns `tensor` where the initial value ties for the extremum, else 0.
Value StructuredSweep::keepInitialTies(const Output &output, Value tensor) {
  return mapEntries(builder, loc, {tensor, output.init->get(), output.result},
                    [&](ArrayRef<Value> at) -> Value {
                      return keepWhere(isTie({sweep, at[1]}, {sweep, at[2]}),
                                       {sweep, at[0]});
                    });
}

/// Divides each entry of `tensor` by the number of ties for that extremum.
Value StructuredSweep::divideAmongTies(const Output &output, Value tensor) {
  // A 16-bit float stops counting at a few hundred.
  Type element = getElementTypeOrSelf(tensor);
  Type wide = getSumType(element);
  auto countIf = [&](Term condition) -> Value {
    Value one =
        arith::ConstantOp::create(builder, loc, builder.getFloatAttr(wide, 1));
    return keepWhere(condition, {sweep, one});
  };

  Value counts =
      output.startsAtIdentity
          ? createZerosLike(builder, loc, tensor, wide)
          : mapEntries(builder, loc, {output.init->get(), output.result},
                       [&](ArrayRef<Value> at) {
                         return countIf(isTie({sweep, at[0]}, {sweep, at[1]}));
                       });
  BodyCopy copy(body, sweep);
  counts = copy.finishAdding(copy.settle(countIf(copy.isTie(output))), counts,
                             output.map);

  return mapEntries(builder, loc, {tensor, counts}, [&](ArrayRef<Value> at) {
    Term count(sweep, at[1]);
    Term divisor = count.apply<arith::MaximumFOp>(count.constant(1));
    return Value(convert(convert(Term(sweep, at[0]), wide) / divisor, element));
  });
}

//===----------------------------------------------------------------------===//
// Reverse
//===----------------------------------------------------------------------===//

namespace {
class StructuredReverse : StructuredSweep {
public:
  StructuredReverse(const LinalgBody &body, ReverseSweep &sweep)
      : StructuredSweep(body, sweep), reverse(sweep) {}

  LogicalResult run();

private:
  struct Seed {
    const Output *output;
    /// For an `Extremum`, the share of one tie.
    Value tensor;
  };

  FailureOr<Value> differentiate(BodyCopy &copy, const Source &source,
                                 Value held = {});
  LogicalResult sendByAdding(const Source &source);
  LogicalResult sendByLoops(Value capture);
  LogicalResult sendToInit(const Output &output);

  ReverseSweep &reverse;
  SmallVector<Seed> seeds;
  /// The widest float type in which a seed was accumulated.
  Type widest;
};
} // namespace

/// Returns the cotangent that one point gives `source`, on top of `held`.
FailureOr<Value> StructuredReverse::differentiate(BodyCopy &copy,
                                                  const Source &source,
                                                  Value held) {
  SmallVector<Value> terms, values;
  if (held) {
    terms.push_back(source.value);
    values.push_back(held);
  }
  for (auto [output, tensor] : seeds) {
    Term g = copy.loadAt(*output, tensor);
    terms.push_back(copy.getTerm(*output));
    values.push_back(output->update == Update::Extremum
                         ? keepWhere(copy.isTie(*output), g)
                         : g);
  }
  Differentiator::Derivatives found = sweep.getDifferentiator().pullBack(
      builder, terms, values, copy.get(source));
  if (failed(found))
    return failure();
  if (!found->front())
    return Value();

  Value cotangent = copy.settle(found->front());
  for (Value tensor : copy.getUsedTensors())
    if (llvm::is_contained(body.op->getOperands(), tensor) ||
        tensor.getDefiningOp() == body.op)
      reverse.read(tensor);
  return cotangent;
}

/// For an input, or a captured scalar.
LogicalResult StructuredReverse::sendByAdding(const Source &source) {
  AffineMap map =
      source.operand
          ? body.op.getMatchingIndexingMap(source.operand)
          : AffineMap::get(body.space.getRank(), 0, loc.getContext());
  Type type = source.value.getType(), element = getElementTypeOrSelf(type);
  BodyCopy copy(body, sweep);
  FailureOr<Value> entry = differentiate(copy, source);
  if (failed(entry) || !*entry)
    return entry;

  OpBuilder outside(copy.getBlock().getParentOp());
  if (body.space.isBijective(map, type)) {
    Value whole = copy.getLoadedTensor(*entry, map);
    if (whole)
      copy.cancel();
    else
      whole = copy.finishWriting(
          *entry, createEmptyLike(outside, loc, source.value), map);
    reverse.contribute(source.value, whole);
    return success();
  }

  // Add up at least as precisely as the op itself did.
  Type wide = getWider(getSumType(element), widest);
  Term term = toSummand(sweep, *entry, wide);
  Value total = copy.finishAdding(
      term, createZerosLike(outside, loc, source.value, wide), map);
  total = convertEntries(sweep, gatherOverWindows(builder, total), element);
  if (!isa<TensorType>(type))
    total = tensor::ExtractOp::create(builder, loc, total, ValueRange());
  reverse.contribute(source.value, total);
  return success();
}

/// For a captured tensor, which the body indexes as it likes. Linalg cannot
/// write to such places, so loops update the total one entry at a time.
LogicalResult StructuredReverse::sendByLoops(Value capture) {
  Value held = reverse.getCotangentOrZero(capture);
  BodyCopy copy(body, sweep);
  FailureOr<Value> total = differentiate(copy, {capture}, copy.carry(held));
  if (failed(total))
    return failure();
  reverse.setCotangent(capture, copy.finishAsLoops(*total).front());
  return success();
}

LogicalResult StructuredReverse::sendToInit(const Output &output) {
  Value init = output.init->get();
  const auto *seed =
      llvm::find_if(seeds, [&](const Seed &s) { return s.output == &output; });
  Value g = seed == seeds.end() ? Value() : seed->tensor;
  if (output.update != Update::Write) {
    if (g)
      reverse.contribute(
          init, output.update == Update::Sum ? g : keepInitialTies(output, g));
    return success();
  }

  // Entries that no point writes pass their cotangent on. The others get what
  // the body sends to its argument.
  bool writesAll = body.space.isBijective(output.map, init.getType());
  Value argument = body.getArgument(*output.init);
  bool isRead = argument && sweep.isActive(argument);
  if (!isRead && (writesAll || !g))
    return success();
  BodyCopy copy(body, sweep);
  FailureOr<Value> entry =
      isRead ? differentiate(copy, {init, output.init}) : Value();
  if (failed(entry))
    return failure();
  reverse.contribute(init, overwrite(copy, *entry, output, g));
  return success();
}

LogicalResult StructuredReverse::run() {
  for (const Output &output : body.outputs) {
    Value g = reverse.getCotangent(output.result);
    if (!g)
      continue;
    seeds.push_back({&output, output.update == Update::Extremum
                                  ? divideAmongTies(output, g)
                                  : g});
    Type element = getRealType(g.getType());
    widest = widest ? getWider(widest, element) : element;
  }

  for (const Source &source : sources)
    if (source.operand && body.op.isDpsInput(source.operand) &&
        failed(sendByAdding(source)))
      return failure();
  for (const Output &output : body.outputs)
    if (sweep.isActive(output.init->get()) && failed(sendToInit(output)))
      return failure();
  for (const Source &source : sources)
    if (!source.operand &&
        failed(isa<FloatType, ComplexType>(source.value.getType())
                   ? sendByAdding(source)
                   : sendByLoops(source.value)))
      return failure();
  return success();
}

LogicalResult topos::pullBackThrough(const LinalgBody &body,
                                     ReverseSweep &sweep) {
  return StructuredReverse(body, sweep).run();
}

//===----------------------------------------------------------------------===//
// Forward
//===----------------------------------------------------------------------===//

namespace {
class StructuredForward : StructuredSweep {
public:
  StructuredForward(const LinalgBody &body, ForwardSweep &sweep)
      : StructuredSweep(body, sweep), forward(sweep) {}

  FailureOr<Value> pushWritten(const Output &output);
  FailureOr<Value> pushAccumulated(const Output &output);

private:
  FailureOr<Value> differentiate(BodyCopy &copy, ArrayRef<Source> varied,
                                 const Output &output);

  ForwardSweep &forward;
};
} // namespace

/// Returns the tangent that `varied` give the term of `output` at one point.
FailureOr<Value> StructuredForward::differentiate(BodyCopy &copy,
                                                  ArrayRef<Source> varied,
                                                  const Output &output) {
  SmallVector<Value> values, tangents;
  for (const Source &source : varied) {
    Value tangent = forward.getTangent(source.value);
    if (!tangent)
      continue;
    values.push_back(copy.get(source));
    tangents.push_back(
        source.operand
            ? copy.load(tangent, body.op.getMatchingIndexingMap(source.operand))
            : tangent);
  }
  Differentiator::Derivatives found = sweep.getDifferentiator().pushForward(
      copy.getBlock(), values, tangents, Value(copy.getTerm(output)));
  if (failed(found))
    return failure();
  return found->front();
}

FailureOr<Value> StructuredForward::pushWritten(const Output &output) {
  BodyCopy copy(body, sweep);
  FailureOr<Value> entry = differentiate(copy, sources, output);
  if (failed(entry))
    return failure();
  return overwrite(copy, *entry ? copy.settle(*entry) : Value(), output,
                   forward.getTangent(output.init->get()));
}

/// Adds each source's part in an op of its own, which keeps a contraction one.
FailureOr<Value> StructuredForward::pushAccumulated(const Output &output) {
  bool isExtremum = output.update == Update::Extremum;
  Type element = getElementTypeOrSelf(output.result),
       wide = getSumType(element);
  Value total = forward.getTangent(output.init->get());
  if (total && isExtremum)
    total = keepInitialTies(output, total);
  total = total ? convertEntries(sweep, total, wide)
                : createZerosLike(builder, loc, output.result, wide);

  for (const Source &source : sources) {
    BodyCopy copy(body, sweep);
    FailureOr<Value> entry = differentiate(copy, source, output);
    if (failed(entry))
      return failure();
    if (!*entry)
      continue;
    Value term = isExtremum ? keepWhere(copy.isTie(output), {sweep, *entry})
                            : Term(sweep, *entry);
    total = copy.finishAdding(toSummand(sweep, copy.settle(term), wide), total,
                              output.map);
  }
  return convertEntries(
      sweep, isExtremum ? divideAmongTies(output, total) : total, element);
}

LogicalResult topos::pushForwardThrough(const LinalgBody &body,
                                        ForwardSweep &sweep) {
  StructuredForward rule(body, sweep);
  for (const Output &output : body.outputs) {
    if (!sweep.isActive(output.result))
      continue;
    FailureOr<Value> tangent = output.update == Update::Write
                                   ? rule.pushWritten(output)
                                   : rule.pushAccumulated(output);
    if (failed(tangent))
      return failure();
    sweep.setTangent(output.result, *tangent);
  }
  return success();
}
