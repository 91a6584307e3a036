//===- Graph.cpp - Where the ops of a TapeValue go ------------------------===//

#include "Tape/Graph.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace topos;
using namespace topos::detail;

std::string topos::detail::formatShape(ArrayRef<int64_t> shape) {
  return formatv("({0}{1})", interleaved(shape), shape.size() == 1 ? "," : "");
}

/// An axis that is out of range stays as it is, for the op to refuse.
static int64_t countFromFirst(int64_t axis, int64_t rank) {
  return axis < 0 && axis >= -rank ? axis + rank : axis;
}

/// Gives the one extent of -1 the value that makes up the volume of `input`.
static bool completeShape(MutableArrayRef<int64_t> shape,
                          ArrayRef<int64_t> input) {
  int64_t *open = find(shape, -1), known = 1;
  for (int64_t &extent : shape)
    if (&extent != open && (extent < 1 || MulOverflow(known, extent, known)))
      return false;
  *open = product_of(input) / known;
  return product_of(input) % known == 0;
}

TapeValue Graph::refuse(const Twine &message, CallSite site) {
  return TapeValue(compose(site, [&] { return invalidArgument(message); }));
}

TapeValue Graph::apply(StringRef op, ArrayRef<TapeOperand> operands,
                       ArrayRef<TapeAttribute> attributes, CallSite site) {
  for (const TapeOperand &operand : operands)
    if (!operand.number && !operand.value)
      return operand.value;
  if (operands.empty())
    return record(op, operands, attributes, site);

  // An op that adds an axis, or undoes that, counts in its result.
  const TapeValue &input = operands.front().value;
  int64_t rank =
      input.getRank() + (op == "topos.broadcast_along") - (op == "topos.fold");
  SmallVector<TapeAttribute> resolved(attributes);
  SmallVector<SmallVector<int64_t>, 4> lists(attributes.size());
  for (auto [attribute, list] : zip_equal(resolved, lists)) {
    if (auto *axis = std::get_if<int64_t>(&attribute.value)) {
      if (attribute.name == "axis")
        *axis = countFromFirst(*axis, rank);
    } else if (auto *given = std::get_if<ArrayRef<int64_t>>(&attribute.value)) {
      list.assign(*given);
      if (op == "topos.reshape" && is_contained(list, -1) &&
          !completeShape(list, input.getShape()))
        return refuse("cannot reshape " + formatShape(input.getShape()) +
                          " to " + formatShape(*given),
                      site);
      if (op == "topos.permute")
        for (int64_t &axis : list)
          axis = countFromFirst(axis, rank);
      *given = list;
    }
  }
  return record(op, operands, resolved, site);
}
