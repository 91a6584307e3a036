//===- topos-run.cpp - Compiles and runs one function ---------------------===//

#include "Codegen/Target.h"
#include "LLVMEntry.h"
#include "NativeFunctions.h"
#include "Reports.h"
#include "Source/BufferEntry.h"
#include "Source/Entry.h"
#include "Source/Parameters.h"
#include "Support/OutputFiles.h"
#include "Tensor/Checkpoint.h"
#include "Tool.h"
#include "topos/Execution/CompiledFunction.h"
#include "topos/Execution/Source.h"
#include "topos/Interpreter/Interpreter.h"
#include "topos/Runtime/Invoke.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

#include <cstring>
#include <optional>
#include <utility>

using namespace llvm;
using namespace topos;
using mlir::func::FuncOp;

namespace {
enum class Engine : uint8_t { Jit, Interpreter };

struct Flags : CodegenFlags {
  bool asksForReport() const {
    return check || checkPasses || bench || profile;
  }

  cl::opt<std::string> entry{
      "entry", cl::value_desc("name"), cl::cat(category),
      cl::desc("The function to run (default: main, or the only public one)")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("value"), cl::cat(category),
      cl::desc("Once per argument: a .npy file, 2x2xf32=1,2,3,4, f32=3, or the "
               "splat 8x8xf32=0.5")};
  cl::opt<std::string> parameters{
      "parameters", cl::value_desc("path"), cl::cat(category),
      cl::desc("A safetensors file, an index of shards or their folder, which "
               "gives the marked parameters by name")};
  cl::list<std::string> outputs{
      "output", cl::value_desc("file"), cl::cat(category),
      cl::desc("Once per result, and then per memref argument that may be "
               "written: a .npy file to write instead of printing. A single "
               "name with {} in it numbers them")};
  cl::list<std::string> sharedLibs{
      "shared-libs", cl::value_desc("file"), cl::cat(category),
      cl::CommaSeparated,
      cl::desc("Libraries that define the functions which are only declared")};
  ChoiceFlag<Engine> engine{
      "engine", cl::desc("What runs the function"), cl::cat(category),
      cl::values(clEnumValN(Engine::Jit, "jit", "Generated code (default)"),
                 clEnumValN(Engine::Interpreter, "interpreter",
                            "The reference interpreter")),
      cl::init(Engine::Jit)};
  cl::opt<int> threads{
      "threads", cl::cat(category),
      cl::desc("Default: TOPOS_NUM_THREADS, or the CPUs this process may use")};
  cl::opt<bool> check{
      "check", cl::cat(category),
      cl::desc("Run both engines and report the largest difference")};
  cl::opt<bool> checkPasses{
      "check-passes", cl::cat(category),
      cl::desc("Interpret the function after each pass on tensors, and name "
               "the first that changes its result")};
  cl::opt<bool> dynamic{"dynamic", cl::cat(category),
                        cl::desc("Compile for any value of each ? in the "
                                 "signature, and not for the inputs' shapes")};
  cl::opt<bool> bench{
      "bench", cl::cat(category),
      cl::desc("Report compile time, median run time and workspace size")};
  cl::opt<bool> profile{"profile", cl::cat(category),
                        cl::desc("Report the time and speed of each kernel")};
  cl::opt<bool> explain{"explain", cl::cat(category),
                        cl::desc("Say how each kernel runs, and why any is "
                                 "slow. With no inputs, run nothing")};
};

/// The function, made ready for one engine.
struct Runner {
  Expected<std::vector<Tensor>> call(ArrayRef<Tensor> arguments) const {
    return compiled ? compiled->call(arguments, options)
                    : interpret(interpreted, arguments, nullptr, native);
  }

  std::optional<CompiledFunction> compiled;
  CallOptions options;
  PreparedEntry prepared;
  FuncOp interpreted;
  NativeCaller native;
  Signature signature;
  double compileMilliseconds = 0;
};
} // namespace

static Error checkFlags(const Flags &flags) {
  auto wrongCount = [](const Twine &setting) {
    return createStringError(setting + ": the thread count must be from 1 to " +
                             Twine(TOPOS_MAX_THREADS));
  };
  auto isCount = [](int count) {
    return count >= 1 && count <= TOPOS_MAX_THREADS;
  };
  if (flags.threads.getNumOccurrences() != 0) {
    if (!isCount(flags.threads))
      return wrongCount("--threads=" + Twine(flags.threads));
  } else if (auto setting = sys::Process::GetEnv("TOPOS_NUM_THREADS")) {
    int count = 0;
    if (!setting->empty() &&
        !(to_integer(*setting, count, 10) && isCount(count)))
      return wrongCount("TOPOS_NUM_THREADS=" + *setting);
  }
  if ((flags.profile || flags.explain) && flags.engine == Engine::Interpreter)
    return createStringError(Twine(flags.profile ? "--profile" : "--explain") +
                             " needs --engine=jit");
  return topos::Target::get(flags.cpu).takeError();
}

static Expected<Tensor> readInput(StringRef input) {
  if (double number; !input.getAsDouble(number) && !sys::fs::exists(input))
    return createStringError("--input=" + input +
                             " needs a type, as in --input=f32=" + input);
  bool isInline = input.contains('=') ||
                  expectedToOptional(parseTensorSpec(input)).has_value();
  if (!isInline || input.ends_with(".npy") || sys::fs::exists(input))
    return readNpy(input);
  Expected<Tensor> tensor = parseTensor(input);
  if (!tensor)
    return createStringError("in --input=" + input.split('=').first + ": " +
                             toString(tensor.takeError()));
  return tensor;
}

static Expected<std::vector<Tensor>> readArguments(const Flags &flags,
                                                   FuncOp entry) {
  std::vector<Tensor> arguments(entry.getNumArguments());
  size_t marked = 0;
  std::optional<Checkpoint> checkpoint;
  if (flags.parameters.getNumOccurrences() != 0)
    if (Error error = Checkpoint::open(flags.parameters).moveInto(checkpoint))
      return error;
  StringRef omitted = checkpoint ? findOmittedPrefix(entry, *checkpoint) : "";
  for (auto [position, argument] : enumerate(arguments)) {
    std::optional<StringRef> name = getParameterName(entry, position);
    marked += name.has_value();
    if (name && checkpoint)
      if (Error error = checkpoint->read(name->drop_front(omitted.size()))
                            .moveInto(argument))
        return error;
  }
  if (checkpoint && marked == 0)
    return createStringError("--parameters is given, but no argument of @" +
                             entry.getName() + " is marked topos.parameter");

  size_t wanted = arguments.size() - (checkpoint ? marked : 0);
  if (flags.inputs.size() != wanted) {
    StringRef hint = marked == 0 ? ""
                     : checkpoint
                         ? " beside its parameters"
                         : ", or --parameters for those that are marked";
    return createStringError(formatv("@{0} needs {1} --input{2}, but got {3}",
                                     entry.getName(), wanted, hint,
                                     flags.inputs.size()));
  }
  auto input = flags.inputs.begin();
  for (Tensor &argument : arguments)
    if (!argument)
      if (Error error = readInput(*input++).moveInto(argument))
        return error;
  return arguments;
}

static CompileOptions getOptions(const Flags &flags, FuncOp entry,
                                 ArrayRef<Tensor> arguments) {
  CompileOptions options;
  options.entry = entry.getName();
  options.numerics = flags.numerics;
  options.cpu = flags.cpu;
  options.cores = flags.cores;
  options.profile = flags.profile;
  options.useCache = !flags.bench;
  append_range(options.sharedLibs, flags.sharedLibs);
  if (flags.dynamic)
    return options;
  for (const Tensor &argument : arguments)
    options.argumentSpecs.push_back(argument.getSpec());
  return options;
}

static Error explain(const Flags &flags, FuncOp entry,
                     ArrayRef<Tensor> arguments) {
  Expected<std::string> text =
      CompiledFunction::explain(entry->getParentOfType<mlir::ModuleOp>(),
                                getOptions(flags, entry, arguments));
  if (text)
    outs() << *text;
  return text.takeError();
}

static Expected<Runner> makeRunner(const Flags &flags, Engine engine,
                                   FuncOp entry, ArrayRef<Tensor> arguments) {
  CompileOptions options = getOptions(flags, entry, arguments);
  Runner runner;
  runner.options.threads = flags.threads;
  Stopwatch stopwatch;
  if (engine == Engine::Jit) {
    auto module = entry->getParentOfType<mlir::ModuleOp>();
    if (Error error = CompiledFunction::compile(module, options)
                          .moveInto(runner.compiled))
      return error;
    runner.signature = runner.compiled->getSignature();
  } else {
    if (Error error = prepareEntry(entry, options.argumentSpecs)
                          .moveInto(runner.prepared))
      return error;
    if (Error error =
            Signature::get(runner.prepared.function).moveInto(runner.signature))
      return error;
    // Where it can, the reference shares not even shape inference with the JIT.
    runner.interpreted = needsPreparing(entry) || passesBuffers(entry)
                             ? runner.prepared.function
                             : entry;
    runner.native = makeNativeCaller(options.sharedLibs);
  }
  runner.compileMilliseconds = stopwatch.getMilliseconds();
  return runner;
}

/// The arguments, with a copy of each that the function overwrites.
static Expected<std::vector<Tensor>> protect(const Runner &runner,
                                             ArrayRef<Tensor> arguments) {
  std::vector<Tensor> copies(arguments);
  for (const Signature::Result &result : runner.signature.results)
    if (std::optional<unsigned> target = result.inPlace)
      if (Error error = arguments[*target].clone().moveInto(copies[*target]))
        return error;
  return copies;
}

static Expected<std::vector<Tensor>> runOnce(const Runner &runner,
                                             ArrayRef<Tensor> arguments) {
  Expected<std::vector<Tensor>> copies = protect(runner, arguments);
  if (!copies)
    return copies;
  return runner.call(*copies);
}

static Error measure(const Flags &flags, Runner runner,
                     ArrayRef<Tensor> original) {
  std::vector<Tensor> arguments;
  std::vector<Tensor> results;
  if (Error error = protect(runner, original).moveInto(arguments))
    return error;
  if (Error error = runner.call(arguments).moveInto(results))
    return error;
  SmallVector<void *> buffers;
  for (const Tensor &tensor : concat<Tensor>(arguments, results))
    buffers.push_back(tensor.getData());

  std::vector<KernelProfile> profile;
  runner.options.profile = flags.profile ? &profile : nullptr;
  int64_t calls = 0;
  auto reset = [&] {
    ++calls;
    for (auto [copy, source] : zip_equal(arguments, original))
      if (copy.getData() != source.getData())
        std::memcpy(copy.getData(), source.getData(), source.getByteSize());
  };
  bool raw = runner.compiled && runner.signature.isStatic();
  Expected<double> median = measureMedian(reset, [&] {
    return raw ? runner.compiled->invoke(buffers.data(), runner.options)
               : runner.call(arguments).takeError();
  });
  if (!median)
    return median.takeError();

  if (flags.bench)
    outs() << format("compile_ms: %.3f\nmedian_ms: %.6f\n",
                     runner.compileMilliseconds, *median)
           << "workspace_bytes: "
           << (runner.compiled
                   ? runner.compiled->getWorkspaceSize(flags.threads)
                   : 0)
           << '\n';
  if (flags.profile)
    reportProfile(std::move(profile), calls);
  return Error::success();
}

static Error compareEngines(const Flags &flags, FuncOp entry,
                            ArrayRef<Tensor> arguments,
                            ArrayRef<Tensor> results) {
  bool haveJit = flags.engine == Engine::Jit;
  Expected<Runner> other = makeRunner(
      flags, haveJit ? Engine::Interpreter : Engine::Jit, entry, arguments);
  if (!other)
    return other.takeError();
  Expected<std::vector<Tensor>> others = runOnce(*other, arguments);
  if (!others)
    return others.takeError();
  bool same = haveJit ? reportDifference(results, *others)
                      : reportDifference(*others, results);
  if (!same && flags.numerics == Numerics::Exact)
    return createStringError("the engines differ under --numerics=exact");
  return Error::success();
}

static Expected<std::string> checkPassesIfAsked(const Flags &flags,
                                                FuncOp entry,
                                                ArrayRef<Tensor> arguments) {
  if (!flags.checkPasses)
    return "";
  // Preparing the function finds the arguments that do not fit it.
  Expected<Runner> runner =
      makeRunner(flags, Engine::Interpreter, entry, arguments);
  if (!runner)
    return runner.takeError();
  return checkPipeline(passesBuffers(entry) ? runner->prepared.function : entry,
                       arguments, getOptions(flags, entry, arguments));
}

static void printResults(const Flags &flags, ArrayRef<Tensor> results) {
  // A report should not drown in values.
  constexpr int64_t kMostBesideReport = 1000;
  bool reports = flags.asksForReport() || flags.explain;
  for (const Tensor &result : results) {
    if (reports && result.getNumElements() > kMostBesideReport)
      outs() << result.getSpec().str() << "=...\n";
    else
      outs() << result << '\n';
  }
}

/// One path per result, or none.
static Expected<std::vector<std::string>>
getOutputPaths(const Flags &flags, FuncOp entry, const Signature &signature) {
  size_t count = signature.results.size();
  std::vector<std::string> paths(flags.outputs.begin(), flags.outputs.end());
  size_t hole = paths.size() == 1 ? paths[0].find("{}") : std::string::npos;
  if (hole != std::string::npos) {
    paths.resize(count, flags.outputs[0]);
    for (auto [position, path] : enumerate(paths))
      path.replace(hole, 2, std::to_string(position));
  }
  if (!paths.empty() && paths.size() != count)
    return createStringError(formatv(
        "@{0} needs {1} --output, one per result{2}, but got {3}",
        entry.getName(), count,
        count == entry.getNumResults() ? ""
                                       : " and per memref that it may write",
        paths.size()));
  return paths;
}

static Error run(const Flags &flags, FuncOp entry) {
  if (flags.explain && flags.inputs.empty() && flags.parameters.empty() &&
      flags.outputs.empty() && !flags.asksForReport() &&
      entry.getNumArguments() != 0)
    return explain(flags, entry, {});
  Expected<std::vector<Tensor>> arguments = readArguments(flags, entry);
  if (!arguments)
    return arguments.takeError();
  if (flags.explain)
    if (Error error = explain(flags, entry, *arguments))
      return error;
  // This comes first, since a wrong pass may keep the function from compiling.
  Expected<std::string> passReport =
      checkPassesIfAsked(flags, entry, *arguments);
  if (!passReport)
    return passReport.takeError();
  Expected<Runner> runner = makeRunner(flags, flags.engine, entry, *arguments);
  if (!runner)
    return runner.takeError();
  Expected<std::vector<std::string>> paths =
      getOutputPaths(flags, entry, runner->signature);
  if (!paths)
    return paths.takeError();
  Expected<std::vector<Tensor>> results = runOnce(*runner, *arguments);
  if (results && flags.outputs.empty())
    printResults(flags, *results);
  outs() << *passReport;
  if (!results)
    return results.takeError();

  if (flags.check)
    if (Error error = compareEngines(flags, entry, *arguments, *results))
      return error;
  if (flags.bench || flags.profile)
    if (Error error = measure(flags, std::move(*runner), *arguments))
      return error;

  OutputFiles files;
  for (size_t i = 0; i < paths->size(); ++i)
    if (Error error = files.add((*paths)[i], [&](raw_ostream &stream) {
          writeNpy((*results)[i], stream);
        }))
      return error;
  return files.commit();
}

int main(int argc, char **argv) {
  return runTool(argc, argv, "topos-run", [&](auto &registry) -> Error {
    Flags flags;
    flags.parse(argc, argv, "Compiles and runs one function\n");
    if (Error error = checkFlags(flags))
      return error;
    mlir::MLIRContext context(registry);
    auto module = readModule(flags.file, context);
    if (!module)
      return module.takeError();
    raiseLLVMEntry(**module, flags.entry);
    Expected<FuncOp> entry = findEntry(**module, flags.entry);
    if (!entry)
      return entry.takeError();
    return run(flags, *entry);
  });
}
