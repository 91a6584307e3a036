//===- Errors.h - llvm::Error as a Python exception -------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_ERRORS_H
#define TOPOS_PYTHON_ERRORS_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <nanobind/nanobind.h>

#include <utility>

namespace topos::python {
namespace nb = nanobind;

/// These need the GIL. No exception may pass through a frame of LLVM's, which
/// is compiled without them, so none of these belongs in a callback.
[[noreturn]] inline void raise(PyObject *type, const llvm::Twine &message) {
  std::string text = message.str();
  nb::object decoded = nb::steal(PyUnicode_DecodeUTF8(
      text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
  if (decoded)
    PyErr_SetObject(type, decoded.ptr());
  throw nb::python_error();
}

inline void check(llvm::Error error, PyObject *type = PyExc_ValueError) {
  if (error)
    raise(type, toString(std::move(error)));
}

template <typename T>
T take(llvm::Expected<T> value, PyObject *type = PyExc_ValueError) {
  check(value.takeError(), type);
  return std::move(*value);
}

/// Takes over a new reference from the C API, which is null if that raised.
inline nb::object own(PyObject *object) {
  if (!object)
    throw nb::python_error();
  return nb::steal(object);
}

template <typename Action>
auto withoutGil(Action action) {
  nb::gil_scoped_release released;
  return action();
}

} // namespace topos::python

#endif // TOPOS_PYTHON_ERRORS_H
