//===- Parts.h - What Core.cpp makes the module of --------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_PARTS_H
#define TOPOS_PYTHON_PARTS_H

#include "Errors.h"

namespace topos::python {

void bindBorrowing(nb::module_ &module);
void bindCheckpoints(nb::module_ &module);
void bindGraph(nb::module_ &module);
void bindLayers(nb::module_ &module);
void bindTraces(nb::module_ &module);

} // namespace topos::python

#endif // TOPOS_PYTHON_PARTS_H
