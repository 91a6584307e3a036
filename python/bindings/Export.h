//===- Export.h - A recorded function as a library --------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_EXPORT_H
#define TOPOS_PYTHON_EXPORT_H

#include "Program.h"

#include <string>

namespace topos::python {

/// The last arguments of `program` become the constants `captured`. `initial`
/// has the parameters' values by name.
void exportProgram(Program &program, nb::handle library, nb::handle header,
                   const std::string &name, const std::string &cpu,
                   bool isExact, const nb::list &captured,
                   const nb::dict &initial);

} // namespace topos::python

#endif // TOPOS_PYTHON_EXPORT_H
