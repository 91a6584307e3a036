//===- Checkpoints.cpp - Reading and writing safetensors ------------------===//

#include "Arrays.h"
#include "Errors.h"
#include "Parts.h"
#include "Support/OutputFiles.h"
#include "Tensor/Checkpoint.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <exception>

using namespace topos;
using namespace topos::python;

static void openCheckpoint(Checkpoint *self, nb::handle path) {
  llvm::Expected<Checkpoint> checkpoint = Checkpoint::open(toPath(path));
  checkFile(checkpoint.takeError());
  new (self) Checkpoint(std::move(*checkpoint));
}

static std::vector<std::string> getNames(const Checkpoint &checkpoint) {
  std::vector<llvm::StringRef> names = checkpoint.getNames();
  return {names.begin(), names.end()};
}

static const Safetensors &findFile(Checkpoint &checkpoint,
                                   const std::string &name) {
  llvm::Expected<const Safetensors &> file = checkpoint.findFile(name);
  checkFile(file.takeError());
  return *file;
}

static std::string getStoredName(Checkpoint &checkpoint,
                                 const std::string &name) {
  return findFile(checkpoint, name).getStoredName(name).str();
}

static nb::tuple getSpec(Checkpoint &checkpoint, const std::string &name) {
  TensorSpec spec = take(findFile(checkpoint, name).getSpec(name));
  std::vector<int64_t> shape(spec.shape.begin(), spec.shape.end());
  return nb::make_tuple(toDtype(spec.elementType), nb::tuple(nb::cast(shape)));
}

static nb::object readEntry(Checkpoint &checkpoint, const std::string &name) {
  const Safetensors &file = findFile(checkpoint, name);
  check(file.getSpec(name).takeError());
  Tensor tensor =
      take(withoutGil([&] { return file.read(name); }), PyExc_MemoryError);
  return Array::of(tensor).getObject();
}

static void writeArrays(const nb::dict &arrays, const Ties &ties,
                        llvm::raw_ostream &stream) {
  std::map<std::string, TensorSpec> specs;
  for (auto [key, array] : arrays) {
    auto name = nb::cast<std::string>(key);
    specs[name] = {toElementType(array.attr("dtype")),
                   nb::cast<std::vector<int64_t>>(array.attr("shape"))};
    if (llvm::Error error = specs[name].computeByteSize().takeError())
      raise(PyExc_ValueError,
            "cannot save '" + name + "': " + toString(std::move(error)));
  }
  for (llvm::StringRef name : writeSafetensorsHeader(specs, ties, stream)) {
    // An array that is not row-major is copied, but only one at a time.
    Array array(arrays[nb::str(name.data(), name.size())]);
    llvm::StringRef bytes(array.getData(), array.getByteSize());
    withoutGil([&] { return &(stream << bytes); });
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  }
}

static void save(nb::handle path, const nb::dict &arrays, const Ties &ties) {
  OutputFiles files;
  // No exception may pass through `add`, which has a stream to close.
  std::exception_ptr raised;
  checkFile(files.add(toPath(path), [&](llvm::raw_ostream &stream) {
    try {
      writeArrays(arrays, ties, stream);
    } catch (const std::exception &) {
      raised = std::current_exception();
    }
  }));
  if (raised)
    std::rethrow_exception(raised);
  checkFile(withoutGil([&] { return files.sync(); }));
  checkFile(withoutGil([&] { return files.commit(); }));
}

void python::bindCheckpoints(nb::module_ &module) {
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def("__init__", &openCheckpoint)
      .def("names", &getNames)
      .def("stored_name", &getStoredName)
      .def("spec", &getSpec)
      .def("read", &readEntry);
  module.def("save", &save);
}
