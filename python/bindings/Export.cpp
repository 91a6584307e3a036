//===- Export.cpp - A recorded function, to be run elsewhere --------------===//

#include "Program.h"

#include "Arrays.h"
#include "Errors.h"
#include "Export/Functions.h"
#include "Pipelines/Pipelines.h"
#include "Printing.h"
#include "Source/Entry.h"
#include "Support/Diagnostics.h"
#include "Tensor/BuiltinTypes.h"
#include "Tensor/Storage.h"
#include "topos/Dialect/Ops.h"
#include "topos/Support/AttributeNames.h"
#include "topos/Tape/Recorder.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/BitVector.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace topos;
using namespace topos::python;
using mlir::func::FuncOp;

namespace {
/// Keeps arrays alive while tensors view them.
class Lender {
public:
  /// A None becomes a null tensor.
  std::vector<Tensor> borrow(nb::handle objects) {
    std::vector<Tensor> tensors;
    for (nb::handle object : objects)
      tensors.push_back(
          object.is_none() ? Tensor() : arrays.emplace_back(object).borrow());
    return tensors;
  }

private:
  std::vector<Array> arrays;
};

/// What Python asks for one function, with the fields of `_Export`.
struct Request {
  Program program;
  std::string name;
  bool isExact;
  std::vector<Tensor> captured;
  std::vector<std::vector<int64_t>> orders;
  std::vector<Tensor> initial;
};
} // namespace

/// Turns the last arguments of `function` into `constants`, but for the nulls.
static void embed(FuncOp function, llvm::ArrayRef<Tensor> constants) {
  auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
  llvm::BitVector embedded(function.getNumArguments());
  for (auto [argument, tensor] : llvm::zip(
           function.getArguments().take_back(constants.size()), constants)) {
    if (!tensor)
      continue;
    argument.replaceAllUsesWith(
        LeafOp::create(builder, argument.getLoc(),
                       toElementsAttr(tensor, builder.getContext())));
    embedded.set(argument.getArgNumber());
  }
  (void)function.eraseArguments(embedded);
}

/// Makes the last arguments of `function` take the captured arrays as they lie
/// in memory, so that a weight and its transpose are the same bytes.
static void restoreAxes(FuncOp function, const Request &request) {
  auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
  for (auto [argument, tensor, order] : llvm::zip_equal(
           function.getArguments().take_back(request.captured.size()),
           request.captured, request.orders)) {
    if (llvm::is_sorted(order))
      continue;
    mlir::Type type = argument.getType();
    argument.setType(toBuiltinType(tensor.getSpec(), builder.getContext()));
    auto view =
        PermuteOp::create(builder, argument.getLoc(), type, argument, order);
    argument.replaceAllUsesExcept(view, view);
  }
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           function.getResultTypes()));
}

static bool isSplat(const Tensor &tensor) {
  llvm::StringRef bytes = getBytes(tensor);
  return bytes.starts_with(bytes.substr(getByteWidth(tensor.getElementType())));
}

static llvm::Expected<PreparedEntry> prepareToLeave(FuncOp entry) {
  llvm::Expected<PreparedEntry> copy = prepareEntry(entry);
  if (copy && mayPrint(copy->function))
    return llvm::createStringError(
        "a function that calls debug_print runs only in Python");
  return copy;
}

/// Changes `function`, a copy of the request's entry, into what is exported.
static llvm::Expected<ExportedFunction>
adapt(FuncOp function, const Request &request, const ExportOptions &options) {
  if (request.name != function.getName()) {
    if (function->getParentOfType<mlir::ModuleOp>().lookupSymbol(request.name))
      return llvm::createStringError("the name '" + request.name +
                                     "' is taken; " + options.renamingAdvice);
    function.setName(request.name);
  }
  ExportedFunction exported;
  exported.op = function;
  exported.numerics = request.isExact ? Numerics::Exact : Numerics::Fast;

  restoreAxes(function, request);
  // As a constant, an array that repeats one element takes no room.
  std::vector<Tensor> splats(request.captured.size());
  for (auto [tensor, splat] : llvm::zip_equal(request.captured, splats)) {
    if (isSplat(tensor))
      splat = tensor;
    else
      exported.boundValues.push_back(tensor);
  }
  embed(function, splats);
  exported.initialValues = request.initial;
  exported.initialValues.resize(function.getNumArguments());
  return exported;
}

static llvm::Error exportRequests(llvm::ArrayRef<Request> requests,
                                  const ExportOptions &options) {
  std::vector<PreparedEntry> copies;
  std::vector<ExportedFunction> functions;
  for (const Request &request : requests) {
    if (llvm::Error error = prepareToLeave(request.program.getEntry())
                                .moveInto(copies.emplace_back()))
      return error;
    if (llvm::Error error = adapt(copies.back().function, request, options)
                                .moveInto(functions.emplace_back()))
      return error;
  }
  return exportFunctions(functions, options);
}

static void exportPrograms(const nb::list &functions, nb::handle library,
                           nb::handle header, const std::string &cpu,
                           const std::string &triple,
                           const std::string &renamingAdvice) {
  Lender lender;
  std::vector<Request> requests;
  for (nb::handle function : functions)
    requests.push_back(
        {nb::cast<Program &>(function.attr("program")).copy(),
         nb::cast<std::string>(function.attr("name")),
         nb::cast<bool>(function.attr("exact")),
         lender.borrow(function.attr("captured")),
         nb::cast<std::vector<std::vector<int64_t>>>(function.attr("orders")),
         lender.borrow(function.attr("initial"))});

  ExportOptions options;
  options.libraryPath = toPath(library);
  options.headerPath = toPath(header);
  options.renamingAdvice = renamingAdvice;
  options.cpu = cpu;
  options.triple = triple;
  // No other thread has these copies, so the turn of one stands for all.
  checkFile(requests.at(0).program.share(
      [&](FuncOp) { return exportRequests(requests, options); }));
}

/// Names the arguments, by position, that are saved but are not trained.
static void markUntrained(Program &program,
                          const std::map<unsigned, std::string> &buffers,
                          const std::map<unsigned, std::string> &state) {
  program.share([&](FuncOp entry) {
    mlir::Builder builder(entry);
    // All at once, since to set one copies the attributes of every argument.
    llvm::SmallVector<mlir::DictionaryAttr> marks;
    entry.getAllArgAttrs(marks);
    auto mark = [&](unsigned position,
                    llvm::ArrayRef<mlir::NamedAttribute> names) {
      mlir::NamedAttrList own(names);
      if (mlir::Attribute extents = marks[position].get(attr::kExtents))
        own.set(attr::kExtents, extents);
      marks[position] = own.getDictionary(builder.getContext());
    };
    for (const auto &[position, name] : buffers)
      mark(position, {{attr::kFrozen, builder.getUnitAttr()},
                      {attr::kParameter, builder.getStringAttr(name)}});
    for (const auto &[position, name] : state)
      mark(position, {{attr::kState, builder.getStringAttr(name)}});
    entry.setAllArgAttrs(marks);
  });
}

/// The last arguments of `program` become the constants `captured`.
static std::string printAsStableHLO(Program &program,
                                    const nb::list &captured) {
  Lender lender;
  std::vector<Tensor> constants = lender.borrow(captured);
  auto print = [&](FuncOp entry) -> llvm::Expected<std::string> {
    llvm::Expected<PreparedEntry> copy = prepareToLeave(entry);
    if (!copy)
      return copy.takeError();
    embed(copy->function, constants);
    mlir::PassManager passes(entry.getContext());
    buildStableHLOPipeline(passes);
    if (llvm::Error error = captureErrors(
            entry.getContext(), [&] { return passes.run(*copy->module); }))
      return error;
    std::string text;
    llvm::raw_string_ostream(text) << *copy->module << '\n';
    return text;
  };
  return take(program.copy().share(print));
}

void python::bindExport(nb::module_ &module, nb::class_<Program> &program) {
  module.def("export", &exportPrograms);
  program.def("mark_untrained", &markUntrained)
      .def("stablehlo", &printAsStableHLO);
}
