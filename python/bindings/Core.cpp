//===- Core.cpp - The extension module topos._core ------------------------===//

#include "Arrays.h"
#include "Checkpoints.h"
#include "DLPack.h"
#include "Graph.h"
#include "Program.h"

NB_MODULE(_core, module) {
  using namespace topos::python;
  // Compiled functions in a user's globals rightly live until the process ends.
  nb::set_leak_warnings(false);
  importNumpy();
  module.attr("version") = TOPOS_PYTHON_VERSION;
  module.def("signature", &computeSignature);
  module.def("view_dlpack", &viewDLPack);
  bindCheckpoints(module);
  bindProgram(module);
  bindGraph(module);
}
