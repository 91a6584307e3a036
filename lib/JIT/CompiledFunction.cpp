//===- CompiledFunction.cpp - Just-in-time compilation --------------------===//

#include "topos/Execution/CompiledFunction.h"
#include "Backend/Backend.h"
#include "Codegen/Schedule/Explain.h"
#include "JIT/Steps.h"
#include "JIT/Workspace.h"
#include "Pipelines/Pipelines.h"
#include "Source/Entry.h"
#include "Support/ChildProcess.h"
#include "Support/Diagnostics.h"
#include "Support/Memory.h"
#include "topos/Runtime/Invoke.h"
#include "topos/Support/Interrupts.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <optional>
#include <utility>

using namespace llvm;
using namespace topos;

struct CompiledFunction::Impl {
  ~Impl() { Workspace::freeIdle(); }

  Error run(void *const *buffers, const CallOptions &options,
            topos_observer observer) const;

  Signature signature;
  /// None unless the signature is static.
  std::optional<BufferChecker> rawBuffers;
  std::shared_ptr<const topos_program> program;
  /// The most that a call has needed for temporaries of dynamic sizes.
  mutable std::atomic<size_t> reserved = 0;
};

CompiledFunction::CompiledFunction(std::shared_ptr<const Impl> impl)
    : impl(std::move(impl)) {}

namespace {
/// The steps from a function to its loaded code.
struct Compilation {
  static Expected<Compilation> of(mlir::ModuleOp module,
                                  CompileOptions options);

  Error prepare();
  Error generate();
  Error load();
  /// Takes all three steps.
  Error run();
  /// LLVM and MLIR crash when an allocation fails. So a child process takes all
  /// the steps, and this one repeats only the first and the last, which are
  /// then known to fit.
  Error runAfterChild();

  mlir::func::FuncOp function;
  CompileOptions options;
  topos::Target target;

  PreparedEntry entry = {};
  Signature signature = {};
  std::string library = {};
  std::shared_ptr<const topos_program> program = {};
};
} // namespace

static Error compileRanOutOfMemory() {
  return outOfMemory("there is not enough memory to compile the function");
}

Error Compilation::prepare() {
  if (Error error =
          prepareEntry(function, options.argumentSpecs).moveInto(entry))
    return error;
  return Signature::get(entry.function).moveInto(signature);
}

Error Compilation::generate() {
  LLVMContext context;
  Expected<std::unique_ptr<Module>> module =
      lowerToLLVMIR(*entry.module, signature.name, options, target, context);
  if (!module)
    return module.takeError();
  entry.module = nullptr;
  return compileToLibrary(**module, target).moveInto(library);
}

Error Compilation::load() {
  // The linker would speak of a mapping, or of a library's missing symbols.
  constexpr size_t kBytesToLink = 64 << 20;
  Error error = loadProgram(library, options.sharedLibs).moveInto(program);
  if (!error || hasRoomFor(kBytesToLink))
    return error;
  consumeError(std::move(error));
  return compileRanOutOfMemory();
}

Error Compilation::run() {
  if (Error error = prepare())
    return error;
  if (options.useCache)
    return loadThroughCache(
        *entry.module, options, target, library, [&] { return generate(); },
        [&] { return load(); });
  if (Error error = generate())
    return error;
  return load();
}

Error Compilation::runAfterChild() {
  // The child would wait for the context's threads, which it lacks.
  mlir::MLIRContext *context = function.getContext();
  bool hadThreads = context->isMultithreadingEnabled();
  context->disableMultithreading();
  auto [outcome, text] = runInChild([&]() -> Expected<std::string> {
    if (Error error = run())
      return error;
    return library;
  });
  context->enableMultithreading(hadThreads);
  if (Error error = checkInterrupt())
    return error;
  // A process that may not fork takes the risk, unless that is high.
  constexpr size_t kBytesForMostCompiles = 512 << 20;
  if (outcome == ChildOutcome::NotRun && hasRoomFor(kBytesForMostCompiles))
    return run();
  if (outcome == ChildOutcome::Failed)
    return createStringError(text);
  if (outcome != ChildOutcome::Succeeded)
    return compileRanOutOfMemory();
  if (Error error = prepare())
    return error;
  entry.module = nullptr;
  library = std::move(text);
  return load();
}

Expected<Compilation> Compilation::of(mlir::ModuleOp module,
                                      CompileOptions options) {
  // Unlike LLVM, the runtime knows of TOPOS_NUM_THREADS and of CPU quotas.
  if (options.cores == 0)
    options.cores = topos_thread_count(0);
  auto target = topos::Target::get(options.cpu, options.triple, options.cores);
  if (!target)
    return target.takeError();
  Expected<mlir::func::FuncOp> function = findEntry(module, options.entry);
  if (!function)
    return function.takeError();
  return Compilation{*function, std::move(options), *target};
}

Expected<std::string> CompiledFunction::explain(mlir::ModuleOp module,
                                                const CompileOptions &options) {
  Expected<Compilation> steps = Compilation::of(module, options);
  if (Error error = steps ? steps->prepare() : steps.takeError())
    return error;
  mlir::ModuleOp copy = *steps->entry.module;
  mlir::PassManager passes(copy.getContext());
  buildCompilationPipeline(passes, steps->options, Stage::Schedule);
  if (Error error =
          captureErrors(copy.getContext(), [&] { return passes.run(copy); }))
    return error;
  return "for " + steps->target.describe() + "\n" + kernel::explain(copy);
}

Expected<CompiledFunction>
CompiledFunction::compile(mlir::ModuleOp module,
                          const CompileOptions &options) {
  Expected<Compilation> steps = Compilation::of(module, options);
  if (Error error = steps ? checkRunsOnHost(steps->target) : steps.takeError())
    return error;
  if (Error error = isMemoryLimited() ? steps->runAfterChild() : steps->run())
    return error;

  auto impl = std::make_shared<Impl>();
  impl->signature = std::move(steps->signature);
  impl->program = std::move(steps->program);
  if (impl->signature.isStatic())
    impl->rawBuffers.emplace(impl->signature);
  return CompiledFunction(std::move(impl));
}

const Signature &CompiledFunction::getSignature() const {
  return impl->signature;
}

size_t CompiledFunction::getWorkspaceSize(int threads) const {
  return topos_workspace_size(&*impl->program, threads);
}

static void addCosts(const topos_program &program,
                     ArrayRef<topos_kernel_cost> costs,
                     std::vector<KernelProfile> &profile) {
  profile.resize(costs.size());
  for (auto [index, cost, total] : enumerate(costs, profile)) {
    const topos_kernel_info &kernel = program.kernels[index];
    total.description = kernel.description;
    total.location = kernel.location;
    total.launches += cost.launches;
    total.flops += cost.launches * kernel.flops;
    total.seconds += 1e-9 * static_cast<double>(cost.nanoseconds);
  }
}

Error CompiledFunction::Impl::run(void *const *buffers,
                                  const CallOptions &options,
                                  topos_observer observer) const {
  std::array<char, 1024> message;
  topos_context context = {};
  context.threads = options.threads;
  context.parallel_for = options.parallelFor;
  context.pool = options.pool;
  context.message = message.data();
  context.message_size = message.size();
  size_t known = reserved.load(std::memory_order_relaxed), needed = 0;
  context.workspace_size =
      llvm::SaturatingAdd(topos_workspace_size(&*program, options.threads),
                          known == 0 ? 0 : known + Tensor::kAlignment);
  Workspace workspace;
  if (Error error = workspace.reserve(context.workspace_size))
    return error;
  context.workspace = workspace.getData();

  std::vector<topos_kernel_cost> costs(options.profile ? program->kernel_count
                                                       : 0);
  observer.costs = costs.empty() ? nullptr : costs.data();
  char *whole = nullptr;
  observer.whole_message = &whole;
  observer.reserved = &needed;
  observer.is_interrupted = []() -> int { return isInterrupted(); };
  if (int status = topos_invoke(&*program, buffers, &context, &observer)) {
    const char *text = whole ? whole : message.data();
    Error error = status == TOPOS_INTERRUPTED ? checkInterrupt()
                  : status == TOPOS_ERROR_OUT_OF_MEMORY
                      ? outOfMemory(text)
                      : createStringError(text);
    std::free(whole);
    return error;
  }
  if (needed > known)
    reserved.store(needed, std::memory_order_relaxed);
  if (options.profile)
    addCosts(*program, costs, *options.profile);
  return Error::success();
}

Error CompiledFunction::invoke(void *const *buffers,
                               const CallOptions &options) const {
  if (impl->rawBuffers)
    if (Error error = impl->rawBuffers->check(buffers))
      return error;
  return invokePrechecked(buffers, options);
}

Error CompiledFunction::invokePrechecked(void *const *buffers,
                                         const CallOptions &options) const {
  if (!impl->rawBuffers)
    return createStringError("@" + impl->signature.name +
                             " has extents that are known only at run time, so "
                             "it cannot be called on raw buffers");
  return impl->run(buffers, options, {});
}

namespace {
/// The buffers of a checked call, in the form that a program takes.
struct Frame {
  void addArgument(const TensorSpec &declared, const Tensor &value) {
    if (declared.isStatic()) {
      buffers.push_back(value.getData());
      return;
    }
    topos_dynamic_buffer &buffer = dynamicBuffers.emplace_back();
    buffer.data = value.getData();
    copy(value.getShape(), buffer.extents);
    buffers.push_back(&buffer);
  }

  Error addResult(const Signature::Result &declared,
                  ArrayRef<Tensor> arguments) {
    Tensor &result = results.emplace_back();
    if (declared.inPlace)
      result = arguments[*declared.inPlace];
    else if (declared.spec.isStatic())
      if (Error error = Tensor::allocate(declared.spec).moveInto(result))
        return error;
    buffers.push_back(result ? result.getData()
                             : &dynamicBuffers.emplace_back());
    return Error::success();
  }

  /// Takes over the results that the program allocated.
  void adoptDynamicResults(const Signature &signature) {
    for (auto [declared, result, pointer] :
         zip_equal(signature.results, results,
                   ArrayRef(buffers).take_back(results.size()))) {
      if (result)
        continue;
      auto *buffer = static_cast<topos_dynamic_buffer *>(pointer);
      TensorSpec spec(declared.spec.elementType,
                      ArrayRef(buffer->extents, declared.spec.shape.size()));
      result = Tensor::borrow(
          spec, buffer->data,
          std::shared_ptr<void>(topos_adopt(buffer->data), std::free));
    }
  }

  SmallVector<void *> buffers;
  std::deque<topos_dynamic_buffer> dynamicBuffers;
  std::vector<Tensor> results;
};
} // namespace

Expected<std::vector<Tensor>>
CompiledFunction::call(ArrayRef<Tensor> given,
                       const CallOptions &options) const {
  const Signature &signature = impl->signature;
  if (Error error = signature.checkArguments(given))
    return error;
  SmallVector<Tensor> arguments(given);
  if (Error error = separateArguments(signature, arguments))
    return error;

  Frame frame;
  for (auto [declared, value] : zip_equal(signature.arguments, arguments))
    frame.addArgument(declared.spec, value);
  for (const Signature::Result &declared : signature.results)
    if (Error error = frame.addResult(declared, arguments))
      return error;

  auto read = [&] { frame.adoptDynamicResults(signature); };
  topos_observer observer = {};
  observer.data = &read;
  observer.read_results = [](void *data) {
    (*static_cast<decltype(read) *>(data))();
  };
  if (Error error = impl->run(frame.buffers.data(), options, observer))
    return error;

  return std::move(frame.results);
}
