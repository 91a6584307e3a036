//===- Checkpoints.h - Reading and writing safetensors ----------*- C++ -*-===//

#ifndef TOPOS_PYTHON_CHECKPOINTS_H
#define TOPOS_PYTHON_CHECKPOINTS_H

#include "Errors.h"

namespace topos::python {

void bindCheckpoints(nb::module_ &module);

} // namespace topos::python

#endif // TOPOS_PYTHON_CHECKPOINTS_H
