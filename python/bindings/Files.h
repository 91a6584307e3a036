//===- Files.h - Paths, and the errors of files -----------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_FILES_H
#define TOPOS_PYTHON_FILES_H

#include "Errors.h"

#include <string>

namespace topos::python {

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

#endif // TOPOS_PYTHON_FILES_H
