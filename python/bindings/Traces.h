//===- Traces.h - Python's traced values as TapeValues ----------*- C++ -*-===//
//
// The layers of topos/NN run on these. Each op that one records goes back to
// the trace that is current in Python, which knows what the dialect does not:
// empty arrays, which dynamic extents are equal, scalars that take the type
// they meet, and the work so far.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_PYTHON_TRACES_H
#define TOPOS_PYTHON_TRACES_H

#include "Errors.h"
#include "topos/Tape/TapeValue.h"

namespace topos::python {

/// `tracer` must be a `topos.Tracer`.
TapeValue fromTracer(nb::handle tracer);
/// Raises the error of an invalid value.
nb::object toTracer(const TapeValue &value);

/// An integer or a `topos.Extent`, or a sequence of them, as a shape holds it.
int64_t fromSize(nb::handle size);
llvm::SmallVector<int64_t> fromSizes(nb::handle sizes);

} // namespace topos::python

// NOLINTBEGIN(custom-type-naming,custom-value-naming): the names are nanobind's
namespace nanobind::detail {

template <>
struct type_caster<topos::TapeValue> {
  NB_TYPE_CASTER(topos::TapeValue, const_name("Tracer"))

  bool from_python(handle source, uint8_t, cleanup_list *) noexcept {
    if (!hasattr(source, "node"))
      return false;
    value = topos::python::fromTracer(source);
    return true;
  }

  static handle from_cpp(const topos::TapeValue &result, rv_policy,
                         cleanup_list *) noexcept {
    try {
      return topos::python::toTracer(result).release();
    } catch (python_error &error) {
      error.restore();
      return {};
    }
  }
};

template <>
struct type_caster<topos::TapeOperand> {
  using Value = topos::TapeOperand;
  static constexpr auto Name = const_name("Tracer | float");
  template <typename T>
  using Cast = Value;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator Value() { return value; }

  bool from_python(handle source, uint8_t, cleanup_list *) noexcept {
    if (hasattr(source, "node"))
      value = topos::python::fromTracer(source);
    else if (double number = 0; try_cast(source, number))
      value = number;
    else
      return false;
    return true;
  }

  Value value = 0;
};

} // namespace nanobind::detail
// NOLINTEND(custom-type-naming,custom-value-naming)

#endif // TOPOS_PYTHON_TRACES_H
