//===- Gradients.cpp - Gradients as further values of a tape --------------===//
//
// A sweep replaces the calls and loops of its block, under the values that name
// them. So it runs on a copy, and what it adds there is copied back.
//
//===----------------------------------------------------------------------===//

#include "Tape/Slice.h"
#include "Tape/TapeState.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

/// Fails on a request, whose callee would be gone from the copy once expanded.
static Error checkNoRequest(ModuleOp module) {
  Operation *request = nullptr;
  module.walk([&](Operation *op) {
    if (op->hasTrait<trait::Request>())
      request = op;
  });
  if (!request)
    return Error::success();
  return invalidArgument("cannot record gradients through '" +
                         request->getName().getStringRef() + "'");
}

/// Appends to the tape the cotangent of each of `wrt`, which is null if nothing
/// reaches it.
static Expected<SmallVector<Value>> recordSweep(TapeState &state, Value output,
                                                ValueRange wrt) {
  Expected<Slice> slice = Slice::find(output);
  if (!slice)
    return slice.takeError();
  // Returning every value keeps track of it while calls and loops go away.
  SmallVector<Value> originals = slice->getValues();
  PreparedEntry copy =
      slice->outline(state.recorder, "sweep", slice->inputs, originals);
  if (Error error = checkNoRequest(*copy.module))
    return error;
  Operation *terminator = copy.function.front().getTerminator();
  IRMapping toCopy;
  toCopy.map(originals, terminator->getOperands());
  SmallVector<Value> reached;
  for (Value primal : wrt)
    if (Value copied = toCopy.lookupOrNull(primal))
      reached.push_back(copied);

  OpBuilder builder(terminator);
  Value seed =
      LeafOp::create(builder, output.getLoc(),
                     cast<ElementsAttr>(builder.getOneAttr(output.getType())));
  Expected<SmallVector<Value>> cotangents =
      differentiate(builder.getContext(), [&](Differentiator &sweeps) {
        return sweeps.pullBack(builder, toCopy.lookup(output), seed, reached);
      });
  if (!cotangents)
    return cotangents.takeError();

  IRMapping toTape;
  toTape.map(terminator->getOperands(), originals);
  toTape.map(copy.function.getArguments(), slice->inputs);
  Expected<Slice> added = Slice::find(
      llvm::filter_to_vector(*cotangents, [](Value value) { return !!value; }),
      [&](Value value) { return toTape.contains(value); });
  if (!added)
    return added.takeError();
  builder = state.recorder.getBuilder();
  for (Operation *op : added->ops)
    builder.clone(*op, toTape);

  const Value *next = cotangents->begin();
  return llvm::map_to_vector(wrt, [&](Value primal) {
    Value cotangent = toCopy.contains(primal) ? *next++ : Value();
    return cotangent ? toTape.lookup(cotangent) : Value();
  });
}

Expected<std::vector<TapeValue>> Tape::gradients(const TapeValue &output,
                                                 ArrayRef<TapeValue> wrt) {
  Value seeded;
  SmallVector<Value> primals;
  if (Error error = state->unwrap(output).moveInto(seeded))
    return error;
  if (Error error = state->unwrap(wrt).moveInto(primals))
    return error;
  if (Error error = checkScalarOutput(seeded))
    return error;
  if (!llvm::all_of(wrt, [](const TapeValue &value) {
        return isFloat(value.getElementType());
      }))
    return invalidArgument("only floating values have gradients");

  state->collectGarbage();
  std::vector<TapeValue> gradients;
  Error error = state->recordAtomically([&]() -> Error {
    Expected<SmallVector<Value>> cotangents =
        recordSweep(*state, seeded, primals);
    if (!cotangents)
      return cotangents.takeError();
    for (auto [primal, cotangent] : llvm::zip_equal(primals, *cotangents)) {
      if (!cotangent)
        if (Error error = state->constants
                              .recordSplat(state->recorder, primal.getType(), 0,
                                           primal.getLoc())
                              .moveInto(cotangent))
          return error;
      gradients.push_back(state->wrap(cotangent));
    }
    return Error::success();
  });
  if (error)
    return error;
  return gradients;
}
