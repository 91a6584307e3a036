//===- DLPack.h - Other libraries' tensors as NumPy arrays ------*- C++ -*-===//

#ifndef TOPOS_PYTHON_DLPACK_H
#define TOPOS_PYTHON_DLPACK_H

#include "Errors.h"

namespace topos::python {

/// Consumes what `__dlpack__` returned, and views its memory. Unlike
/// `numpy.from_dlpack`, this knows bf16.
nb::object viewDLPack(const nb::capsule &capsule);

} // namespace topos::python

#endif // TOPOS_PYTHON_DLPACK_H
