//===- Errors.h - llvm::Error as a Python exception -------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_ERRORS_H
#define TOPOS_PYTHON_ERRORS_H

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <nanobind/nanobind.h>

#include <string>
#include <system_error>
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

/// Raises `type`, unless memory ran out or a signal's handler has raised.
inline void check(llvm::Error error, PyObject *type = PyExc_ValueError) {
  if (!error)
    return;
  llvm::visitErrors(error, [&](const llvm::ErrorInfoBase &cause) {
    if (cause.convertToErrorCode() == std::errc::not_enough_memory)
      type = PyExc_MemoryError;
  });
  std::string message = toString(std::move(error));
  if (PyErr_Occurred())
    throw nb::python_error();
  raise(type, message);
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
  llvm::scope_exit restore(
      [state = PyEval_SaveThread()] { PyEval_RestoreThread(state); });
  return action();
}

/// The bytes of a `str`, `bytes` or `os.PathLike`.
inline std::string toPath(nb::handle object) {
  PyObject *encoded = nullptr;
  PyUnicode_FSConverter(object.ptr(), static_cast<void *>(&encoded));
  std::string path = nb::bytes(own(encoded)).c_str();
  // Only on a command line does that name stand for a stream.
  return path == "-" ? "./-" : path;
}

/// Like `check`, but a file system's error raises the OSError of its code.
inline void checkFile(llvm::Error error) {
  std::error_code code;
  llvm::visitErrors(error, [&](const llvm::ErrorInfoBase &cause) {
    code = cause.convertToErrorCode();
  });
  if (!code || code.category() != std::generic_category() ||
      code == std::errc::not_enough_memory || PyErr_Occurred())
    return check(std::move(error));
  std::string text = toString(std::move(error));
  nb::tuple arguments = nb::make_tuple(
      code.value(), own(PyUnicode_DecodeFSDefault(text.c_str())));
  PyErr_SetObject(PyExc_OSError, arguments.ptr());
  throw nb::python_error();
}

} // namespace topos::python

#endif // TOPOS_PYTHON_ERRORS_H
