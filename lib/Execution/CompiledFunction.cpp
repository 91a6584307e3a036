//===- CompiledFunction.cpp - Just-in-time compilation --------------------===//

#include "topos/Execution/CompiledFunction.h"
#include "BufferChecks.h"
#include "CodeCache.h"
#include "CpuFeatures.h"
#include "LoadedProgram.h"
#include "MachineCode.h"
#include "Workspace.h"
#include "topos/Execution/Entry.h"
#include "topos/Runtime/Invoke.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

#include <algorithm>
#include <array>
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
};

CompiledFunction::CompiledFunction(std::shared_ptr<const Impl> impl)
    : impl(std::move(impl)) {}

static Expected<Objects> generateCode(PreparedEntry entry,
                                      const CodegenOptions &options,
                                      const topos::Target &target) {
  LLVMContext context;
  std::string name = entry.function.getName().str();
  Expected<std::unique_ptr<Module>> module =
      lowerToLLVMIR(*entry.module, name, options, target, context);
  if (!module)
    return module.takeError();
  entry.module = nullptr;
  return compileToObjects(**module, target);
}

Expected<CompiledFunction>
CompiledFunction::compile(mlir::ModuleOp module,
                          const CompileOptions &options) {
  Expected<Target> target = Target::get(options.cpu, options.triple);
  if (!target)
    return target.takeError();
  if (Error error = checkRunsOnHost(*target))
    return error;
  Expected<mlir::func::FuncOp> function = findEntry(module, options.entry);
  if (!function)
    return function.takeError();
  Expected<PreparedEntry> entry =
      prepareEntry(*function, options.argumentSpecs);
  if (!entry)
    return entry.takeError();

  auto impl = std::make_shared<Impl>();
  if (Error error = Signature::get(entry->function).moveInto(impl->signature))
    return error;
  if (impl->signature.isStatic())
    impl->rawBuffers.emplace(impl->signature);
  auto generate = [&] {
    return generateCode(std::move(*entry), options, *target);
  };
  Expected<Objects> objects =
      options.useCache
          ? compileThroughCache(*entry->module, options, *target, generate)
          : generate();
  if (!objects)
    return objects.takeError();
  if (Error error = loadProgram(*objects).moveInto(impl->program))
    return error;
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
  context.message = message.data();
  context.message_size = message.size();
  context.workspace_size = topos_workspace_size(&*program, options.threads);
  Workspace workspace;
  if (Error error = workspace.reserve(context.workspace_size))
    return error;
  context.workspace = workspace.getData();

  std::vector<topos_kernel_cost> costs(options.profile ? program->kernel_count
                                                       : 0);
  observer.costs = costs.empty() ? nullptr : costs.data();
  char *whole = nullptr;
  observer.whole_message = &whole;
  if (topos_invoke(&*program, buffers, &context, &observer) != TOPOS_OK) {
    Error error = createStringError(whole ? whole : message.data());
    std::free(whole);
    return error;
  }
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

  /// Copies out the results that the program allocated.
  Error readDynamicResults(const Signature &signature) {
    for (auto [declared, result, pointer] :
         zip_equal(signature.results, results,
                   ArrayRef(buffers).take_back(results.size()))) {
      if (result)
        continue;
      auto *buffer = static_cast<topos_dynamic_buffer *>(pointer);
      TensorSpec spec(declared.spec.elementType,
                      ArrayRef(buffer->extents, declared.spec.shape.size()));
      if (Error error =
              Tensor::borrow(spec, buffer->data).clone().moveInto(result))
        return error;
    }
    return Error::success();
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

  std::optional<Error> reading;
  auto read = [&] { reading.emplace(frame.readDynamicResults(signature)); };
  topos_observer observer = {};
  observer.data = &read;
  observer.read_results = [](void *data) {
    (*static_cast<decltype(read) *>(data))();
  };
  if (Error error = impl->run(frame.buffers.data(), options, observer))
    return error;
  if (*reading)
    return std::move(*reading);
  return std::move(frame.results);
}
