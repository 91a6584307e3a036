//===- MachineCode.cpp - From a prepared function to objects --------------===//

#include "Backend/Backend.h"
#include "Backend/OutlineLoops.h"
#include "Pipelines/Pipelines.h"
#include "Runtime/Support.h"
#include "Support/Diagnostics.h"
#include "Support/Memory.h"
#include "topos/Runtime/Invoke.h"
#include "topos/Support/Interrupts.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Target/TargetMachine.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <type_traits>
#include <utility>

using namespace llvm;
using namespace topos;

/// A thread of its own pays for about this many instructions.
static constexpr size_t kInstructionsPerThread = 500;
/// The address space for its stack, its heap and its work.
static constexpr size_t kBytesPerThread = 512 << 20;
/// From this size on, the passes that take more than linear time dominate.
static constexpr unsigned kHugeInstructions = 16384;
/// Where calls of kernels are at most this far apart, and this many, the code
/// between them is not worth optimizing.
static constexpr unsigned kMaxInstructionsPerCall = 32;
static constexpr unsigned kManyCalls = 256;
/// Without mask registers, x86 makes a branch of each select of floats, and
/// moves all the rest of the block for it. So a huge block is cut into these.
static constexpr unsigned kInstructionsPerBlock = 512;

ArrayRef<Libcall> topos::getLibcalls() {
#define TOPOS_LIBCALL(name, function)                                          \
  {                                                                            \
    name, #function, reinterpret_cast<void (*)()>(function)                    \
  }
  static const Libcall libcalls[] = {
      TOPOS_LIBCALL("__truncsfhf2", toposF32ToF16),
      TOPOS_LIBCALL("__extendhfsf2", toposF16ToF32),
      TOPOS_LIBCALL("__extendhfdf2", toposF16ToF64)};
#undef TOPOS_LIBCALL
  return libcalls;
}

/// Runs `pipeline` on a module or a function.
template <typename Unit>
static void runPasses(Unit &unit, TargetMachine &machine,
                      const char *pipeline) {
  auto *handle = reinterpret_cast<LLVMTargetMachineRef>(&machine);
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  if constexpr (std::is_same_v<Unit, Module>)
    cantFail(unwrap(LLVMRunPasses(wrap(&unit), pipeline, handle, options)));
  else
    cantFail(unwrap(
        LLVMRunPassesOnFunction(wrap(&unit), pipeline, handle, options)));
  LLVMDisposePassBuilderOptions(options);
}

void topos::makeLocal(Module &module) {
  for (GlobalValue &value : module.global_values()) {
    if (value.isDeclaration() || value.hasAppendingLinkage())
      continue;
    value.setName("topos.local." + value.getName());
    value.setLinkage(GlobalValue::InternalLinkage);
  }
}

static bool isKernel(const Value *value) {
  const auto *function = dyn_cast<Function>(value);
  return function && function->hasFnAttribute(Attribute::NoInline);
}

static bool hasLoop(const Function &function) {
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> backEdges;
  FindFunctionBackedges(function, backEdges);
  return !backEdges.empty();
}

/// Whether only the loops of `function` repay LLVM's best effort.
static bool isLong(const Function &function) {
  size_t size = 0, calls = 0;
  for (const Instruction &instruction : instructions(function)) {
    ++size;
    calls += any_of(instruction.operand_values(), isKernel);
  }
  return size >= kHugeInstructions ||
         (calls >= kManyCalls && size <= calls * kMaxInstructionsPerCall);
}

static void splitLongFunctions(Module &module, TargetMachine &machine) {
  for (Function *function :
       to_vector(make_pointer_range(make_filter_range(module, isLong)))) {
    // A loop would not know the strides in a descriptor that is passed to it.
    runPasses(*function, machine, "sroa,early-cse");
    outlineLoops(*function);
  }
}

namespace {
struct InterruptBetweenPasses : mlir::PassInstrumentation {
  void runBeforePass(mlir::Pass *pass, mlir::Operation *) override {
    if (isInterrupted())
      signalPassFailure(pass);
  }
};
} // namespace

Expected<std::unique_ptr<Module>>
topos::lowerToLLVMIR(mlir::ModuleOp module, StringRef entry,
                     const CodegenOptions &options, const Target &target,
                     LLVMContext &context) {
  mlir::MLIRContext *mlirContext = module.getContext();
  mlir::registerBuiltinDialectTranslation(*mlirContext);
  mlir::registerLLVMDialectTranslation(*mlirContext);
  mlir::PassManager passes(mlirContext);
  buildCompilationPipeline(passes, options, Stage::LLVM);
  // After every pass it would take a third of the time. The translation checks
  // what it makes, and topos-opt runs the same passes with it.
  passes.enableVerifier(false);
  // An interrupt belongs to one thread, and a context's pool has others.
  if (!mlirContext->isMultithreadingEnabled())
    passes.addInstrumentation(std::make_unique<InterruptBetweenPasses>());

  std::unique_ptr<Module> result;
  Error failure = captureErrors(mlirContext, [&] {
    if (succeeded(passes.run(module)))
      result = mlir::translateModuleToLLVMIR(module, context, "topos");
    return success(result != nullptr);
  });
  if (Error interrupt = checkInterrupt()) {
    consumeError(std::move(failure));
    return interrupt;
  }
  if (failure)
    return failure;

  GlobalVariable *program = result->getNamedGlobal((entry + ".program").str());
  if (!program)
    return createStringError("no program was generated for @" + entry);
  makeLocal(*result);
  program->setName(kProgramSymbol);
  program->setLinkage(GlobalValue::ExternalLinkage);
  for (Function &function : *result)
    function.setDoesNotThrow();

  std::unique_ptr<TargetMachine> machine = target.createMachine();
  result->setTargetTriple(machine->getTargetTriple());
  result->setDataLayout(machine->createDataLayout());
  runPasses(*result, *machine, "always-inline,globaldce");
  splitLongFunctions(*result, *machine);
  return result;
}

/// Whether `function` has loops and arithmetic of the program's own.
static bool hasScalarLoop(const Function &function) {
  auto isArithmetic = [](const Instruction &instruction) {
    return instruction.isBinaryOp() &&
           instruction.getType()->isFloatingPointTy();
  };
  return !isKernel(&function) && any_of(instructions(function), isArithmetic) &&
         hasLoop(function) && !isLong(function);
}

void topos::optimize(Module &module, TargetMachine &machine) {
  runPasses(module, machine,
            "function(sroa,early-cse,instcombine<no-verify-fixpoint>,"
            "simplifycfg,loop-mssa(loop-rotate,licm),early-cse,simplifycfg)");
  // Kernels come with their vectors. A program's own scalar loops do not, and
  // those of a derivative do each step for several values side by side.
  for (Function &function : module)
    if (hasScalarLoop(function))
      runPasses(function, machine, "slp-vectorizer");
}

Expected<std::string> topos::emitObject(Module &module,
                                        TargetMachine &machine) {
  SmallString<0> object;
  raw_svector_ostream stream(object);
  legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr,
                                  CodeGenFileType::ObjectFile))
    return createStringError("LLVM cannot write objects for " +
                             machine.getTargetTriple().str());

  // Without a handler, an error would end the process.
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *diagnostic, void *text) {
        raw_string_ostream errorStream(*static_cast<std::string *>(text));
        DiagnosticPrinterRawOStream printer(errorStream);
        if (diagnostic->getSeverity() == DS_Error)
          diagnostic->print(printer);
      },
      &errors);
  passes.run(module);
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!errors.empty())
    return createStringError("LLVM cannot generate the code: " +
                             StringRef(errors).rtrim());
  return std::string(object);
}

Expected<std::string> topos::makeStaticLibrary(ArrayRef<std::string> objects) {
  std::vector<NewArchiveMember> members;
  for (const std::string &object : objects)
    members.emplace_back(MemoryBufferRef(object, "model.o"));
  Expected<std::unique_ptr<MemoryBuffer>> archive = writeArchiveToBuffer(
      members, SymtabWritingMode::NormalSymtab, object::Archive::K_GNU,
      /*Deterministic=*/true, /*Thin=*/false);
  if (!archive)
    return archive.takeError();
  return (*archive)->getBuffer().str();
}

/// Whether `function` is long, and runs no instruction twice. The optimizing
/// register allocator would gain it little, in more than linear time.
static bool isLongAndStraight(const Function &function) {
  return isLong(function) && !hasLoop(function);
}

static void cutLongBlocks(Function &function) {
  for (BasicBlock *block : to_vector(make_pointer_range(function))) {
    // From the back, so that each instruction moves once.
    auto rest = make_range(block->getFirstNonPHIOrDbgOrAlloca(), block->end());
    SmallVector<Instruction *> cuts;
    for (auto [position, instruction] : enumerate(rest))
      if ((position + 1) % kInstructionsPerBlock == 0)
        cuts.push_back(&instruction);
    for (Instruction *cut : reverse(cuts))
      block->splitBasicBlock(cut);
  }
}

static Expected<std::string> compileWhole(Module &module,
                                          const topos::Target &target) {
  std::unique_ptr<TargetMachine> machine = target.createMachine();
  bool isQuick = all_of(module, [](const Function &function) {
    return function.isDeclaration() || isLongAndStraight(function);
  });
  optimize(module, *machine);
  if (isQuick) {
    for_each(module, cutLongBlocks);
    machine->setOptLevel(CodeGenOptLevel::None);
  }
  return emitObject(module, *machine);
}

/// Compiles the functions that `owners` gives to `part`. Part 0 has the data.
static Expected<std::string> compilePart(MemoryBufferRef bitcode,
                                         const StringMap<size_t> &owners,
                                         size_t part,
                                         const topos::Target &target) {
  LLVMContext context;
  std::unique_ptr<Module> module =
      cantFail(getLazyBitcodeModule(bitcode, context));
  for (Function &function : *module)
    if (!function.isDeclaration() && owners.at(function.getName()) != part)
      function.deleteBody();
  cantFail(module->materializeAll());
  for (GlobalVariable &variable : module->globals())
    if (part != 0 && variable.hasInitializer())
      variable.setLinkage(GlobalValue::AvailableExternallyLinkage);
  return compileWhole(*module, target);
}

/// Deals the functions out, largest first, each to the part that has least.
/// Long and straight ones share a part of their own. Returns the part count.
static size_t partition(Module &module, StringMap<size_t> &owners) {
  SmallVector<std::pair<size_t, StringRef>> sizes;
  SmallVector<StringRef> straight;
  for (Function &function : module)
    if (isLongAndStraight(function))
      straight.push_back(function.getName());
    else if (!function.isDeclaration())
      sizes.emplace_back(function.getInstructionCount(), function.getName());
  sort(sizes, std::greater<>());

  size_t parts =
      std::min({sum_of(make_first_range(sizes)) / kInstructionsPerThread,
                sizes.size(), size_t(topos_thread_count(0))});
  SmallVector<size_t> loads(std::max<size_t>(parts, 1));
  for (auto [size, name] : sizes) {
    size_t *lightest = min_element(loads);
    *lightest += size;
    owners[name] = lightest - loads.begin();
  }
  for (StringRef name : straight)
    owners[name] = loads.size();
  return loads.size() + !straight.empty();
}

Expected<std::string> topos::compileToLibrary(Module &module,
                                              const Target &target) {
  // The parts refer to each other, and may be loaded far apart.
  for (GlobalValue &value : module.global_values()) {
    if (!value.hasLocalLinkage())
      continue;
    value.setLinkage(GlobalValue::ExternalLinkage);
    value.setDSOLocal(false);
  }
  StringMap<size_t> owners;
  std::vector<std::string> objects(partition(module, owners));
  if (objects.size() == 1) {
    if (Error error = compileWhole(module, target).moveInto(objects.front()))
      return error;
    return makeStaticLibrary(objects);
  }

  // Threads cannot share an LLVM context, so each reads the module anew.
  SmallString<0> bitcode;
  raw_svector_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream);
  Error errors = Error::success();
  std::mutex errorsMutex;
  std::atomic<size_t> next = 0;
  auto compileParts = [&] {
    for (size_t part = next++; part < objects.size(); part = next++) {
      Error error = compilePart({bitcode, "topos"}, owners, part, target)
                        .moveInto(objects[part]);
      std::scoped_lock lock(errorsMutex);
      errors = joinErrors(std::move(errors), std::move(error));
    }
  };
  SmallVector<pthread_t> helpers;
  for (size_t i = 1; i < objects.size() && hasRoomFor(i * kBytesPerThread); ++i)
    if (std::optional<pthread_t> helper = startThread(compileParts))
      helpers.push_back(*helper);
  compileParts();
  for (pthread_t helper : helpers)
    pthread_join(helper, nullptr);
  if (errors)
    return errors;
  return makeStaticLibrary(objects);
}
