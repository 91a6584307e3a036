//===- Graph.h - A function that Python is recording ------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_GRAPH_H
#define TOPOS_PYTHON_GRAPH_H

#include "Errors.h"

namespace topos::python {

void bindGraph(nb::module_ &module);

} // namespace topos::python

#endif // TOPOS_PYTHON_GRAPH_H
