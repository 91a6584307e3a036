//===- LoadedProgram.cpp - Objects linked into this process ---------------===//

#include "Backend/Backend.h"
#include "JIT/Steps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/Support/FileSystem.h"

#include <utility>

using namespace llvm;
using namespace llvm::orc;
using namespace topos;

/// Generated code has no constructors and never unwinds, so it needs none of
/// the platform support that would take longer to set up than it takes to link.
static Expected<std::unique_ptr<LLJIT>> createLinker() {
  return LLJITBuilder()
      .setPlatformSetUp(setUpInactivePlatform)
      .setObjectLinkingLayerCreator([](ExecutionSession &session) {
        return std::make_unique<ObjectLinkingLayer>(session);
      })
      .create();
}

static Error defineRuntime(LLJIT &jit) {
  SymbolMap symbols;
  auto define = [&](StringRef name, auto *function) {
    symbols[jit.mangleAndIntern(name)] = {ExecutorAddr::fromPtr(function),
                                          JITSymbolFlags::Callable};
  };
  define("topos_rt_parallel_for", topos_rt_parallel_for);
  define("topos_rt_parallel_for_polling", topos_rt_parallel_for_polling);
  define("topos_rt_poll", topos_rt_poll);
  define("topos_rt_fail", topos_rt_fail);
  define("topos_rt_fail_unequal", topos_rt_fail_unequal);
  define("topos_rt_request_matrices", topos_rt_request_matrices);
  define("topos_rt_allocate", topos_rt_allocate);
  define("topos_rt_release", topos_rt_release);
  define("topos_rt_reserve", topos_rt_reserve);
  define("topos_rt_run_blocks", topos_rt_run_blocks);
  define("topos_rt_run_step", topos_rt_run_step);
  define("topos_rt_kernel_begin", topos_rt_kernel_begin);
  define("topos_rt_kernel_end", topos_rt_kernel_end);
  for (const Libcall &libcall : getLibcalls())
    define(libcall.name, libcall.address);

  // The process may not have loaded these. Where one does not exist, only code
  // that calls it fails to link.
  JITDylib &library = jit.getMainJITDylib();
  for (const char *name : {"libm.so.6", "libmvec.so.1", "libgcc_s.so.1"})
    if (auto generator = expectedToOptional(DynamicLibrarySearchGenerator::Load(
            name, jit.getDataLayout().getGlobalPrefix())))
      library.addGenerator(std::move(*generator));
  return library.define(absoluteSymbols(std::move(symbols)));
}

static Error addSharedLibrary(LLJIT &jit, StringRef name) {
  // The loader would not look for a bare name in the current folder.
  SmallString<128> path(name);
  if (sys::fs::exists(path))
    consumeError(errorCodeToError(sys::fs::make_absolute(path)));
  auto generator = DynamicLibrarySearchGenerator::Load(
      path.c_str(), jit.getDataLayout().getGlobalPrefix());
  if (!generator)
    return createStringError("cannot load the library '" + name +
                             "': " + toString(generator.takeError()));
  jit.getMainJITDylib().addGenerator(std::move(*generator));
  return Error::success();
}

static std::string describeFailedLink(Error error) {
  return toString(handleErrors(std::move(error), [](SymbolsNotFound &missing) {
    SmallVector<StringRef> names =
        map_to_vector(missing.getSymbols(),
                      [](const SymbolStringPtr &name) { return *name; });
    sort(names);
    return createStringError("no library defines '" + join(names, "' or '") +
                             "'; load one that does, as with --shared-libs");
  }));
}

Expected<std::shared_ptr<const topos_program>>
topos::loadProgram(StringRef library, ArrayRef<std::string> sharedLibs) {
  std::shared_ptr<LLJIT> jit;
  if (Error error = createLinker().moveInto(jit))
    return error;
  // The cause of a failed link comes this way; the look-up only says it failed.
  auto cause = std::make_shared<std::string>();
  jit->getExecutionSession().setErrorReporter(
      [cause](Error error) { *cause = describeFailedLink(std::move(error)); });

  auto members = StaticLibraryDefinitionGenerator::Create(
      jit->getObjLinkingLayer(), MemoryBuffer::getMemBufferCopy(library));
  if (!members)
    return members.takeError();
  jit->getMainJITDylib().addGenerator(std::move(*members));
  for (StringRef name : sharedLibs)
    if (Error error = addSharedLibrary(*jit, name))
      return error;
  if (Error error = defineRuntime(*jit))
    return error;
  Expected<ExecutorAddr> address = jit->lookup(kProgramSymbol);
  if (!address) {
    std::string failure = toString(address.takeError());
    return createStringError("cannot link the generated code: " +
                             (cause->empty() ? failure : *cause));
  }
  return std::shared_ptr<const topos_program>(
      jit, address->toPtr<const topos_program *>());
}
