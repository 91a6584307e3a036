//===- Core.cpp - The extension module topos._core ------------------------===//

#include "Arrays.h"
#include "DLPack.h"
#include "Parts.h"
#include "Printing.h"
#include "Program.h"
#include "Tape/Runner.h"
#include "topos/Conversion/Passes.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

static void appendKeys(nb::handle tree, nb::list &keys) {
  if (nb::isinstance<nb::dict>(tree)) {
    for (auto [key, value] : nb::borrow<nb::dict>(tree)) {
      keys.append(key);
      if (!nb::isinstance<nb::str>(key))
        keys.append(key.type());
      appendKeys(value, keys);
    }
  } else if (nb::isinstance<nb::tuple>(tree) ||
             nb::isinstance<nb::list>(tree)) {
    for (nb::handle child : tree)
      appendKeys(child, keys);
  }
}

/// The keys of the dicts in `tree`, in order, with the type of each that is no
/// string. Equal structures may differ in both.
static nb::list listKeys(nb::handle tree) {
  nb::list keys;
  appendKeys(tree, keys);
  return keys;
}

NB_MODULE(_core, module) {
  using namespace topos::python;
  // Compiled functions in a user's globals rightly live until the process ends.
  nb::set_leak_warnings(false);
  importNumpy();
  module.attr("version") = TOPOS_PYTHON_VERSION;
  module.attr("most_plain_terms") = topos::kMostPlainTerms;
  module.attr("worth_compiling") =
      static_cast<int64_t>(topos::detail::kWorthCompiling);
  module.attr("dynamic") = topos::TensorSpec::kDynamic;
  module.def("signature", &computeSignature);
  module.def("dynamic_signature", &computeDynamicSignature);
  module.def("list_keys", &listKeys);
  module.def("view_dlpack", &viewDLPack);
  bindCheckpoints(module);
  bindPrinting(module);
  bindProgram(module);
  bindBorrowing(module);
  bindGraph(module);
  bindTraces(module);
  bindLayers(module);
}
