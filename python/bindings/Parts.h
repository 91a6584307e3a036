//===- Parts.h - What Core.cpp makes the module of --------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_PARTS_H
#define TOPOS_PYTHON_PARTS_H

#include "Errors.h"

namespace topos::python {

void bindCheckpoints(nb::module_ &module);
void bindGraph(nb::module_ &module);
void bindLayers(nb::module_ &module);
void bindTraces(nb::module_ &module);

/// Consumes what `__dlpack__` returned, and views its memory. Unlike
/// `numpy.from_dlpack`, this knows bf16.
nb::object viewDLPack(const nb::capsule &capsule);

} // namespace topos::python

#endif // TOPOS_PYTHON_PARTS_H
