//===- Arrays.h - What the layers are written with --------------*- C++ -*-===//
//
// A layer may run on Python's values, which have no tape, and may be empty or
// have symbols in their shapes. Any value within it may be invalid, so only
// those that it was given, and has checked, may be taken to have a rank.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_NN_FUNCTIONS_ARRAYS_H
#define TOPOS_LIB_NN_FUNCTIONS_ARRAYS_H

#include "NN/Functions/Size.h"
#include "Tape/Graph.h"
#include "topos/NN/Functions.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

namespace topos::nn {
using detail::Graph;
using llvm::ArrayRef;
using llvm::Error;
using Extents = llvm::SmallVector<int64_t, 8>;

/// An argument of a layer, which is null if it is absent or a number.
struct Given {
  Given(const TapeValue &value) : value(&value) {}
  Given(const TapeOperand &operand)
      : value(operand.number ? nullptr : &operand.value) {}
  template <typename T>
  Given(const std::optional<T> &optional)
      : value(optional ? Given(*optional).value : nullptr) {}

  const TapeValue *value;
};

/// Passes on the error of an invalid argument, and otherwise records `steps` as
/// one op at `site`. The first argument must be a value.
Error composeAll(ArrayRef<Given> arguments, CallSite site,
                 llvm::function_ref<Error()> steps);
TapeValue compose(ArrayRef<Given> arguments, CallSite site,
                  llvm::function_ref<TapeValue()> steps);
inline TapeValue compose(const TapeValue &argument, CallSite site,
                         llvm::function_ref<TapeValue()> steps) {
  return compose(ArrayRef<Given>(Given(argument)), site, steps);
}

std::string shapeOf(const TapeValue &x);

template <typename... Parts>
Error refusal(const char *format, Parts &&...parts) {
  return detail::invalidArgument(
      llvm::formatv(format, std::forward<Parts>(parts)...));
}
template <typename... Parts>
TapeValue refuse(const char *format, Parts &&...parts) {
  return TapeValue(refusal(format, std::forward<Parts>(parts)...));
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// Fails unless the first of `values` holds floats, and the rest the same.
Error checkFloats(llvm::StringRef layer, ArrayRef<Given> values);

TapeValue cast(const TapeValue &x, ElementType type);
/// The type that layers compute in, which has at least 32 bits.
inline ElementType widened(ElementType type) {
  return type == ElementType::F64 ? type : ElementType::F32;
}
/// Refuses what holds no floats.
TapeValue widen(const TapeValue &x);
/// Integers in a type that a selection takes.
TapeValue toIndices(const TapeValue &x);

/// False for NaN.
inline bool isShare(double number) { return number >= 0 && number <= 1; }

inline TapeValue magnitude(const TapeValue &x) {
  TapeValue isUpper = x.compare(Predicate::Ge, 0);
  return isUpper.where(x, -x);
}

/// `operand` as a value of `type`, in the graph of `like`.
TapeValue toValue(const TapeOperand &operand, ElementType type,
                  const TapeValue &like);
/// `operand`, ready for an elementwise op with `like`.
TapeOperand fitted(const TapeOperand &operand, const TapeValue &like);
inline TapeOperand asTerm(Size size, const TapeValue &like) {
  return fitted(size.toOperand(like.getElementType()), like);
}

//===----------------------------------------------------------------------===//
// Shapes, in which an axis may be negative
//===----------------------------------------------------------------------===//

/// It is 1 if there is no such axis.
Size extent(const TapeValue &x, int64_t axis);
/// The product of `extents`, which are of the graph of `like`.
Size productOf(ArrayRef<int64_t> extents, const TapeValue &like);
inline Size volume(const TapeValue &x) { return productOf(x.getShape(), x); }
Extents toShape(ArrayRef<Size> extents);
inline bool isStatic(ArrayRef<int64_t> shape) {
  return llvm::none_of(shape, detail::isSymbol);
}
/// Whether two shapes may turn out equal.
bool mayMatch(ArrayRef<int64_t> a, ArrayRef<int64_t> b);
inline Extents axesFrom(int64_t first, int64_t rank) {
  return llvm::to_vector<8>(llvm::seq(first, rank));
}
/// `head`, and then `tail`.
Extents join(ArrayRef<int64_t> head, ArrayRef<int64_t> tail);
/// By NumPy's rules. Where the two do not fit, it is `a` that counts.
Extents broadcastShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b);

/// These record nothing if nothing would change.
TapeValue reshaped(const TapeValue &x, ArrayRef<int64_t> shape);
TapeValue swapped(const TapeValue &x, int64_t axis, int64_t other);
/// `x`, which fails when the function runs unless it is of `shape`.
TapeValue expected(const TapeValue &x, ArrayRef<int64_t> shape);
inline TapeValue flattened(const TapeValue &x) {
  return reshaped(x, volume(x).getCode());
}
inline TapeValue spread(const TapeValue &x, const TapeValue &like) {
  return like ? x.broadcastTo(like.getShape()) : like;
}
/// The entries at `index` of `axis`, without that axis.
TapeValue take(const TapeValue &x, int64_t axis, Size index);
inline TapeValue repeated(const TapeValue &x, int64_t axis, Size count) {
  return x.broadcastAlong(axis, count.getCode());
}

/// 0, 1, ... as i32, in the graph of `like`.
TapeValue iota(Size count, const TapeValue &like);

//===----------------------------------------------------------------------===//
// Reductions, which leave an extent of 1 for each of the ascending `axes`
//===----------------------------------------------------------------------===//

TapeValue sumOver(const TapeValue &x, ArrayRef<int64_t> axes);
TapeValue meanOver(const TapeValue &x, ArrayRef<int64_t> axes);
TapeValue maxOver(const TapeValue &x, ArrayRef<int64_t> axes);

/// NumPy's product of [..., rows, depth] and [..., depth, columns].
TapeValue multiply(const TapeValue &a, const TapeValue &b);

} // namespace topos::nn

#endif // TOPOS_LIB_NN_FUNCTIONS_ARRAYS_H
