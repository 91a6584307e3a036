//===- Printing.cpp - Lets running code print through Python --------------===//

#include "Printing.h"

#include <dlfcn.h>

using namespace topos;
using namespace topos::python;

static constexpr llvm::StringLiteral kPrintFunction = "topos_print";

/// Never released, since a daemon thread may print while Python ends.
static nb::handle printer;

static void print(llvm::StringRef description, llvm::StringRef floats,
                  llvm::StringRef integers) {
  nb::gil_scoped_acquire acquired;
  auto toBytes = [](llvm::StringRef data) {
    return nb::bytes(data.data(), data.size());
  };
  try {
    printer(toBytes(description), toBytes(floats), toBytes(integers));
  } catch (nb::python_error &error) {
    // No exception can pass through generated code, but that polls for this.
    if (error.matches(PyExc_KeyboardInterrupt))
      PyErr_SetInterrupt();
    else
      error.discard_as_unraisable("topos.debug_print");
  }
}

namespace {
/// Upstream's descriptor of a row-major memref of rank 1.
template <typename Element>
struct Row {
  llvm::StringRef getBytes() const {
    return {reinterpret_cast<const char *>(aligned + offset),
            size * sizeof(Element)};
  }

  Element *allocated, *aligned;
  int64_t offset, size, stride;
};
} // namespace

// NOLINTNEXTLINE(*-reserved-identifier,*-naming,*-missing-prototypes)
extern "C" NB_EXPORT void _mlir_ciface_topos_print(const void *description,
                                                   const void *floats,
                                                   const void *integers) {
  print(static_cast<const Row<char> *>(description)->getBytes(),
        static_cast<const Row<double> *>(floats)->getBytes(),
        static_cast<const Row<int64_t> *>(integers)->getBytes());
}

bool python::mayPrint(mlir::func::FuncOp entry) {
  return mlir::SymbolTable::lookupSymbolIn(entry->getParentOp(),
                                           kPrintFunction);
}

std::string python::getPrintingLibrary() {
  Dl_info library;
  dladdr(&printer, &library);
  return library.dli_fname;
}

llvm::Expected<std::vector<Tensor>>
python::callPrint(mlir::func::FuncOp declaration,
                  llvm::ArrayRef<Tensor> arguments) {
  if (declaration.getName() != kPrintFunction || arguments.size() != 3)
    return llvm::createStringError("cannot interpret @" +
                                   declaration.getName() + ": it has no body");
  auto getBytes = [&](size_t position) {
    const Tensor &tensor = arguments[position];
    return llvm::StringRef(static_cast<const char *>(tensor.getData()),
                           tensor.getByteSize());
  };
  print(getBytes(0), getBytes(1), getBytes(2));
  return std::vector<Tensor>();
}

void python::bindPrinting(nb::module_ &module) {
  module.def("set_printer",
             [](nb::object function) { printer = function.release(); });
}
