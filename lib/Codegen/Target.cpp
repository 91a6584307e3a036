//===- Target.cpp - The machine that code is generated for ----------------===//

#include "Codegen/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Config/Targets.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/Threading.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;

/// Naming the back ends keeps all others out of a statically linked program.
static bool initializeBackEnds() {
#define INITIALIZE(Name)                                                       \
  LLVMInitialize##Name##TargetInfo();                                          \
  LLVMInitialize##Name##Target();                                              \
  LLVMInitialize##Name##TargetMC();                                            \
  LLVMInitialize##Name##AsmPrinter();                                          \
  LLVMInitialize##Name##AsmParser();
#if LLVM_HAS_X86_TARGET
  INITIALIZE(X86)
#endif
#if LLVM_HAS_AARCH64_TARGET
  INITIALIZE(AArch64)
#endif
#undef INITIALIZE
  return true;
}

static const llvm::Target *findBackEnd(const Triple &triple) {
  [[maybe_unused]] static const bool initialized = initializeBackEnds();
  std::string ignored;
  return triple.isX86_64() || triple.isAArch64(64)
             ? TargetRegistry::lookupTarget(triple, ignored)
             : nullptr;
}

static std::string getHostFeatures() {
  SmallVector<std::string> features;
  for (const auto &feature : sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return join(features, ",");
}

/// The KiB of L2 in a core of `cpu`: the least, where its models differ.
static int64_t getKnownCacheSize(StringRef cpu) {
  return StringSwitch<int64_t>(cpu)
      .Cases({"sandybridge", "ivybridge", "haswell", "broadwell", "skylake"},
             256)
      .Cases({"skylake-avx512", "cascadelake", "cooperlake", "x86-64-v4",
              "znver4", "znver5", "neoverse-v1", "neoverse-v2"},
             1024)
      .Cases({"icelake-server", "tigerlake", "alderlake", "raptorlake"}, 1280)
      .Cases({"sapphirerapids", "emeraldrapids", "graniterapids"}, 2048)
      .Default(512);
}

/// The same for the host, or 0. The first core answers, since those of a hybrid
/// CPU differ, and the order of a sum should not change from run to run.
static int64_t readHostCacheSize() {
  auto file = MemoryBuffer::getFileAsStream(
      "/sys/devices/system/cpu/cpu0/cache/index2/size");
  int64_t size = 0;
  if (file)
    (*file)->getBuffer().consumeInteger(10, size);
  // A larger L2 is shared among cores, or made up by a hypervisor.
  return size <= 3072 ? size : 0;
}

static void describeRegisters(topos::Target &target, const Triple &triple,
                              const MCSubtargetInfo &cpu) {
  if (triple.isAArch64()) {
    target.vectorRegisters = 32;
    target.hasFma = true;
    target.hasPairedDots = target.hasSquareDots = cpu.checkFeatures("+bf16");
    return;
  }
  target.hasFma = cpu.checkFeatures("+fma");
  target.hasPairedDots = cpu.checkFeatures("+avx512bf16,+avx512vl");
  // The runtime knows only how to ask Linux for those registers.
  target.hasMatrixDots =
      triple.isOSLinux() && cpu.checkFeatures("+amx-bf16,+amx-tile");
  char abi = 'b';
  if (cpu.checkFeatures("+avx512f")) {
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
    abi = 'e';
  } else if (cpu.checkFeatures("+avx")) {
    target.vectorBytes = 32;
    abi = cpu.checkFeatures("+avx2") ? 'd' : 'c';
  }
  if (triple.isOSLinux() && triple.isGNUEnvironment())
    target.vectorAbi = abi;
}

Expected<topos::Target> topos::Target::get(StringRef cpu, StringRef triple,
                                           unsigned cores) {
  Triple host(sys::getProcessTriple());
  Triple wanted = triple.empty() ? host : Triple(Triple::normalize(triple));
  const llvm::Target *backEnd = findBackEnd(wanted);
  if (!backEnd)
    return createStringError("cannot generate code for the target '" + triple +
                             "'; x86_64 and aarch64 are supported");

  Target target;
  target.triple = wanted.str();
  target.cpu = cpu;
  bool isHost = false;
  if (cpu.empty() || cpu == "native") {
    // Each query of the host takes a trip through the hypervisor, if any.
    static const std::string hostCpu = sys::getHostCPUName().str();
    static const std::string hostFeatures = getHostFeatures();
    isHost = wanted.getArch() == host.getArch();
    target.cpu = isHost ? hostCpu : wanted.isX86() ? "x86-64" : "generic";
    target.features = isHost ? hostFeatures : "";
  } else {
    std::unique_ptr<MCSubtargetInfo> generic(
        backEnd->createMCSubtargetInfo(wanted, "", ""));
    if (!generic->isCPUStringValid(cpu) ||
        (wanted.isX86() &&
         X86::parseArchX86(cpu, /*Only64Bit=*/true) == X86::CK_None))
      return createStringError("unknown CPU '" + cpu + "' for the target '" +
                               target.triple + "'");
  }
  std::unique_ptr<MCSubtargetInfo> info(
      backEnd->createMCSubtargetInfo(wanted, target.cpu, target.features));
  describeRegisters(target, wanted, *info);
  static const int64_t hostCache = readHostCacheSize();
  target.l2CacheBytes =
      1024 * (isHost && hostCache ? hostCache : getKnownCacheSize(target.cpu));
  constexpr unsigned kUsualCores = 8;
  target.cores = cores    ? cores
                 : isHost ? hardware_concurrency().compute_thread_count()
                          : kUsualCores;
  return target;
}

std::string topos::Target::describe() const {
  return formatv("{0}: {1} vector registers of {2} bytes, {3} KiB of L2, "
                 "{4} core{5}",
                 cpu, vectorRegisters, vectorBytes, l2CacheBytes / 1024, cores,
                 cores == 1 ? "" : "s");
}

std::unique_ptr<TargetMachine> topos::Target::createMachine() const {
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  Triple parsed(triple);
  return std::unique_ptr<TargetMachine>(
      findBackEnd(parsed)->createTargetMachine(parsed, cpu, features, options,
                                               Reloc::PIC_));
}
