//===- Program.cpp - A finished function, and its machine code ------------===//

#include "Program.h"

#include "Arrays.h"
#include "Printing.h"
#include "Simplify/Simplify.h"
#include "Source/Entry.h"
#include "Source/Halves.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Ops.h"
#include "topos/Execution/Source.h"
#include "topos/Interpreter/Interpreter.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

using namespace topos;
using namespace topos::python;
using mlir::ModuleOp;
using mlir::func::FuncOp;

namespace {
/// The arrays of one call. What the function writes over is the caller's own
/// array if that is safe, and otherwise a copy.
class Arguments {
public:
  Arguments(const nb::list &leaves, const Signature &signature);

  std::vector<Tensor> borrow() const;
  /// Converts the results of a call on `borrow()`.
  nb::list wrap(llvm::ArrayRef<Tensor> results) const;

  llvm::SmallVector<Array, 32> arrays;

private:
  void protectFromWrites(const nb::list &leaves);

  const Signature &signature;
};
} // namespace

Arguments::Arguments(const nb::list &leaves, const Signature &signature)
    : signature(signature) {
  for (nb::handle leaf : leaves)
    arrays.emplace_back(leaf);
  if (!llvm::equal(arrays, signature.arguments,
                   [](const Array &array, const Signature::Argument &argument) {
                     return array.matches(argument.spec);
                   }))
    check(signature.checkArguments(borrow()));
  protectFromWrites(leaves);
}

void Arguments::protectFromWrites(const nb::list &leaves) {
  if (llvm::none_of(signature.results, [](const Signature::Result &result) {
        return result.inPlace.has_value();
      }))
    return;

  // In order of address, an array overlaps another just if it starts before an
  // earlier one ends, or ends after the next one starts.
  struct Span {
    uintptr_t begin, end;
    size_t argument;
  };
  llvm::SmallVector<Span, 32> spans;
  for (size_t argument = 0; argument < arrays.size(); ++argument) {
    // What counts is the caller's array, even if the call reads a copy of it.
    auto [begin, end] = getAddresses(leaves[argument]);
    if (begin != end)
      spans.push_back({begin, end, argument});
  }
  llvm::sort(spans, [](Span lhs, Span rhs) { return lhs.begin < rhs.begin; });
  llvm::SmallVector<bool, 32> overlaps(arrays.size());
  uintptr_t reach = 0;
  for (auto [i, span] : llvm::enumerate(spans)) {
    overlaps[span.argument] =
        span.begin < reach ||
        (i + 1 < spans.size() && spans[i + 1].begin < span.end);
    reach = std::max(reach, span.end);
  }

  for (const Signature::Result &result : signature.results) {
    if (!result.inPlace)
      continue;
    Array &array = arrays[*result.inPlace];
    if (overlaps[*result.inPlace] || !array.isWritable())
      array = array.copy();
  }
}

std::vector<Tensor> Arguments::borrow() const {
  std::vector<Tensor> tensors;
  for (const Array &array : arrays)
    tensors.push_back(array.borrow());
  return tensors;
}

nb::list Arguments::wrap(llvm::ArrayRef<Tensor> results) const {
  nb::list wrapped;
  for (auto [tensor, result] : llvm::zip_equal(results, signature.results))
    wrapped.append(
        (result.inPlace ? arrays[*result.inPlace] : Array::of(tensor))
            .getObject());
  return wrapped;
}

nb::list Executable::call(const nb::list &leaves) const {
  const Signature &signature = function.getSignature();
  Arguments arguments(leaves, signature);
  if (!isStatic) {
    std::vector<Tensor> tensors = arguments.borrow();
    return arguments.wrap(
        take(withoutGil([&] { return function.call(tensors, options); }),
             PyExc_RuntimeError));
  }

  llvm::SmallVector<void *, 64> buffers;
  for (const Array &array : arguments.arrays)
    buffers.push_back(array.getData());
  nb::list results;
  for (const Signature::Result &result : signature.results) {
    Array array = result.inPlace ? arguments.arrays[*result.inPlace]
                                 : Array::allocate(result.spec);
    buffers.push_back(array.getData());
    results.append(array.getObject());
  }
  // Arrays are aligned, results are new, and what is donated overlaps nothing.
  check(withoutGil(
            [&] { return function.invokePrechecked(buffers.data(), options); }),
        PyExc_RuntimeError);
  return results;
}

namespace {
struct Parsed {
  Parsed() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<ModuleOp> module;
};
} // namespace

Program Program::copy() const {
  return take(share([](FuncOp original) -> llvm::Expected<Program> {
    auto parsed = std::make_shared<Parsed>();
    std::string bytes;
    llvm::raw_string_ostream stream(bytes);
    if (succeeded(mlir::writeBytecodeToFile(original->getParentOp(), stream)))
      parsed->module = mlir::parseSourceString<ModuleOp>(
          bytes, {&parsed->context, /*verifyAfterParse=*/false});
    if (!parsed->module)
      return llvm::createStringError("cannot copy the program");
    return Program(parsed,
                   parsed->module->lookupSymbol<FuncOp>(original.getName()));
  }));
}

static Program parse(const nb::bytes &source, const std::string &entry) {
  requireRoom();
  auto parsed = std::make_shared<Parsed>();
  parsed->module = take(
      parseModule({llvm::StringRef(source.c_str(), source.size()), "<string>"},
                  parsed->context));
  FuncOp function = take(findEntry(*parsed->module, entry));
  return {std::move(parsed), function};
}

static std::string print(Program &program, bool withLocations) {
  return program.share([&](FuncOp entry) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    entry->getParentOp()->print(
        stream, mlir::OpPrintingFlags().enableDebugInfo(withLocations));
    return text;
  });
}

/// The element type of each argument, or None where the host has no such type.
static nb::list getArgumentTypes(Program &program) {
  nb::list dtypes;
  for (mlir::Type type :
       program.share([](FuncOp entry) { return entry.getArgumentTypes(); })) {
    std::optional<ElementType> element =
        topos::toElementType(mlir::getElementTypeOrSelf(type));
    dtypes.append(element ? toDtype(*element) : nb::none());
  }
  return dtypes;
}

static std::vector<TensorSpec> getSpecs(const nb::list &leaves) {
  std::vector<TensorSpec> specs;
  for (nb::handle leaf : leaves)
    specs.push_back(Array(leaf).getSpec());
  return specs;
}

static Executable compile(Program &program, bool isExact, int threads,
                          const std::string &cpu, const nb::list &examples) {
  CompileOptions options;
  options.cpu = cpu;
  options.numerics = isExact ? Numerics::Exact : Numerics::Fast;
  options.argumentSpecs = getSpecs(examples);
  options.interruptible = true;
  auto run = [options](FuncOp entry) mutable {
    options.entry = entry.getName();
    if (mayPrint(entry))
      options.sharedLibs = {getPrintingLibrary()};
    return CompiledFunction::compile(entry->getParentOfType<ModuleOp>(),
                                     options);
  };
  // A child process then does the work, and an interrupt kills it.
  if (isMemoryLimited())
    return {take(program.share(run)), threads};
  return {take(runAbandonably<CompiledFunction>(
              [run, copy = program.copy()]() mutable {
                return run(copy.getEntry());
              })),
          threads};
}

static std::string explain(Program &program, bool isExact,
                           const std::string &cpu, unsigned cores) {
  CompileOptions options;
  options.numerics = isExact ? Numerics::Exact : Numerics::Fast;
  options.cpu = cpu;
  options.cores = cores;
  return take(program.share([&](FuncOp entry) {
    options.entry = entry.getName();
    return CompiledFunction::explain(entry->getParentOfType<ModuleOp>(),
                                     options);
  }));
}

/// Both halves, the arguments that the backward one reads, and the number of
/// residuals.
static std::tuple<Program, Program, std::vector<int64_t>, unsigned>
halve(Program &program, unsigned seeds, unsigned outputs, bool isExact) {
  CodegenOptions options;
  options.numerics = isExact ? Numerics::Exact : Numerics::Fast;
  Halves halves = take(program.share([&](FuncOp entry) {
    return cutInHalves(entry, seeds, outputs, options);
  }));
  // Each gets a context of its own, so that they may compile side by side.
  return {program.withEntry(halves.forward).copy(),
          program.withEntry(halves.backward).copy(),
          {halves.primals.begin(), halves.primals.end()},
          halves.forward.getNumResults() - outputs};
}

static PreparedEntry prepare(Program &program) {
  return take(program.share([](FuncOp entry) { return prepareEntry(entry); }));
}

/// Interprets `function`, a prepared copy of the entry. `print` stands for its
/// calls of `debug_print`.
static nb::list interpretPrepared(Program &program, FuncOp function,
                                  const nb::list &leaves,
                                  const NativeCaller &print,
                                  Observations *observations = nullptr) {
  Signature signature = take(Signature::get(function));
  Arguments arguments(leaves, signature);
  std::vector<Tensor> tensors = arguments.borrow();
  auto run = [&](FuncOp) {
    return interpret(function, tensors, observations,
                     mayPrint(function) ? print : NativeCaller());
  };
  return arguments.wrap(take(program.share(run), PyExc_RuntimeError));
}

static nb::list interpretProgram(Program &program, const nb::list &leaves) {
  PreparedEntry prepared = prepare(program);
  return interpretPrepared(program, prepared.function, leaves, callPrint);
}

/// Where the first NaN among the results comes from: the position of an
/// argument, the place and the name of an op, or None. It may write `leaves`.
static nb::object findNaN(Program &program, const nb::list &leaves) {
  PreparedEntry prepared = prepare(program);
  Observations seen;
  seen.tracesNaNs = true;
  // The first run has printed already.
  auto skip = [](FuncOp, llvm::ArrayRef<Tensor>) {
    return std::vector<Tensor>();
  };
  interpretPrepared(program, prepared.function, leaves, skip, &seen);
  if (!seen.originOfNaN)
    return nb::none();
  if (auto argument = llvm::dyn_cast<mlir::BlockArgument>(seen.originOfNaN))
    return nb::int_(argument.getArgNumber());
  mlir::Operation *op = seen.originOfNaN.getDefiningOp();
  std::string name = op->getName().getStringRef().str();
  if (auto map = llvm::dyn_cast<MapOp>(op))
    name += " " + stringifyMapKind(map.getKind()).str();
  return nb::make_tuple(describeLocation(op->getLoc()), name);
}

/// Drops the destructors of this module's static objects, LLVM's included. They
/// would run at exit, under a daemon thread or an abandoned compile. The symbol
/// is not exported, so other libraries keep theirs.
// NOLINTNEXTLINE(*-reserved-identifier,*-naming,*-missing-prototypes)
extern "C" int __cxa_atexit(void (*)(void *), void *, void *) noexcept {
  return 0;
}

void python::bindProgram(nb::module_ &module) {
  joinProcess();
  nb::class_<Executable>(module, "Executable")
      .def("__call__", &Executable::call)
      .def_prop_ro("workspace_bytes", [](const Executable &self) {
        return self.function.getWorkspaceSize(self.options.threads);
      });

  nb::class_<Program> program(module, "Program");
  program.def_static("parse", &parse)
      .def("mlir", &print)
      .def("argument_dtypes", &getArgumentTypes)
      .def("compile", &compile)
      .def("explain", &explain)
      .def("halve", &halve)
      .def("find_nan", &findNaN)
      .def("interpret", &interpretProgram);
  bindExport(module, program);
}
