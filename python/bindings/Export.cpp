//===- Export.cpp - A recorded function, to be run elsewhere --------------===//

#include "Program.h"

#include "Arrays.h"
#include "Errors.h"
#include "Pipelines/Pipelines.h"
#include "Printing.h"
#include "Source/Entry.h"
#include "Support/Diagnostics.h"
#include "topos/Dialect/Ops.h"
#include "topos/Execution/Export.h"
#include "topos/Tape/Recorder.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringMap.h"

#include <nanobind/stl/string.h>

using namespace topos;
using namespace topos::python;
using mlir::func::FuncOp;

/// Turns the last arguments of `function` into constants.
static void embed(FuncOp function, llvm::ArrayRef<Tensor> constants) {
  auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
  llvm::BitVector embedded(function.getNumArguments());
  for (auto [argument, tensor] : llvm::zip(
           function.getArguments().take_back(constants.size()), constants)) {
    argument.replaceAllUsesWith(
        LeafOp::create(builder, argument.getLoc(),
                       toElementsAttr(tensor, builder.getContext())));
    embedded.set(argument.getArgNumber());
  }
  (void)function.eraseArguments(embedded);
}

static llvm::Expected<PreparedEntry> prepareToLeave(FuncOp entry) {
  llvm::Expected<PreparedEntry> copy = prepareEntry(entry);
  if (copy && mayPrint(copy->function))
    return llvm::createStringError(
        "a function that calls debug_print runs only in Python");
  return copy;
}

void python::exportProgram(Program &program, nb::handle library,
                           nb::handle header, const std::string &name,
                           const std::string &cpu, const std::string &triple,
                           bool isExact, const nb::list &captured,
                           const nb::dict &initial) {
  std::vector<Array> arrays;
  auto borrow = [&](nb::handle object) {
    return arrays.emplace_back(object).borrow();
  };
  std::vector<Tensor> constants;
  for (nb::handle object : captured)
    constants.push_back(borrow(object));
  llvm::StringMap<Tensor> parameters;
  for (auto [key, object] : initial)
    parameters[nb::cast<std::string>(key)] = borrow(object);

  ExportOptions options;
  options.libraryPath = toPath(library);
  options.headerPath = toPath(header);
  options.renamingAdvice = R"(pass another name, as in name="model_step")";
  options.cpu = cpu;
  options.triple = triple;
  options.numerics = isExact ? Numerics::Exact : Numerics::Fast;
  if (!parameters.empty())
    options.getParameter = [&](llvm::StringRef key) {
      return parameters.lookup(key);
    };
  checkFile(program.copy().share([&](FuncOp entry) -> llvm::Error {
    llvm::Expected<PreparedEntry> copy = prepareToLeave(entry);
    if (!copy)
      return copy.takeError();
    if (!name.empty() && name != entry.getName()) {
      if (copy->module->lookupSymbol(name))
        return llvm::createStringError("the name '" + name + "' is taken; " +
                                       options.renamingAdvice);
      copy->function.setName(name);
    }
    embed(copy->function, constants);
    return exportLibrary(*copy->module, options);
  }));
}

std::string python::printAsStableHLO(Program &program,
                                     const nb::list &captured) {
  std::vector<Array> arrays;
  std::vector<Tensor> constants;
  for (nb::handle object : captured)
    constants.push_back(arrays.emplace_back(object).borrow());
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
