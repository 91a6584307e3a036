//===- CpuFeatures.cpp - What generated code needs of a CPU ---------------===//

#include "Backend/Backend.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace {
enum Register : uint8_t { Eax, Ebx, Ecx, Edx };
} // namespace

static constexpr uint32_t kExtended = 0x80000001;
static constexpr uint64_t kYmm = 0x6, kZmm = 0xE6, kApx = 1 << 19;

/// From Intel's and AMD's descriptions of CPUID, under LLVM's names.
static constexpr ToposCpuFeature kX86Features[] = {
    {"sse3", 1, 0, Ecx, 0, 0},
    {"ssse3", 1, 0, Ecx, 9, 0},
    {"sse4.1", 1, 0, Ecx, 19, 0},
    {"sse4.2", 1, 0, Ecx, 20, 0},
    {"movbe", 1, 0, Ecx, 22, 0},
    {"popcnt", 1, 0, Ecx, 23, 0},
    {"avx", 1, 0, Ecx, 28, kYmm},
    {"f16c", 1, 0, Ecx, 29, kYmm},
    {"fma", 1, 0, Ecx, 12, kYmm},
    {"bmi", 7, 0, Ebx, 3, 0},
    {"bmi2", 7, 0, Ebx, 8, 0},
    {"avx2", 7, 0, Ebx, 5, kYmm},
    {"avx512f", 7, 0, Ebx, 16, kZmm},
    {"avx512dq", 7, 0, Ebx, 17, kZmm},
    {"avx512ifma", 7, 0, Ebx, 21, kZmm},
    {"avx512cd", 7, 0, Ebx, 28, kZmm},
    {"avx512bw", 7, 0, Ebx, 30, kZmm},
    {"avx512vl", 7, 0, Ebx, 31, kZmm},
    {"avx512vbmi", 7, 0, Ecx, 1, kZmm},
    {"avx512vbmi2", 7, 0, Ecx, 6, kZmm},
    {"gfni", 7, 0, Ecx, 8, 0},
    {"avx512vnni", 7, 0, Ecx, 11, kZmm},
    {"avx512bitalg", 7, 0, Ecx, 12, kZmm},
    {"avx512vpopcntdq", 7, 0, Ecx, 14, kZmm},
    {"avx512fp16", 7, 0, Edx, 23, kZmm},
    {"avxvnni", 7, 1, Eax, 4, kYmm},
    {"avx512bf16", 7, 1, Eax, 5, kZmm},
    {"avxifma", 7, 1, Eax, 23, kYmm},
    {"avxvnniint8", 7, 1, Edx, 4, kYmm},
    {"avxneconvert", 7, 1, Edx, 5, kYmm},
    {"avxvnniint16", 7, 1, Edx, 10, kYmm},
    {"egpr", 7, 1, Edx, 21, kApx},
    {"avx10.2", 0x24, 0, Ebx, 1, kZmm},
    {"lzcnt", kExtended, 0, Ecx, 5, 0},
    {"sse4a", kExtended, 0, Ecx, 6, 0},
    {"xop", kExtended, 0, Ecx, 11, kYmm},
    {"fma4", kExtended, 0, Ecx, 16, kYmm},
    {"tbm", kExtended, 0, Ecx, 21, 0},
};

/// From Linux's asm/hwcap.h, likewise.
static constexpr ToposCpuFeature kAArch64Features[] = {
    {"fullfp16", 0, 0, 0, 9, 0}, {"complxnum", 0, 0, 0, 14, 0},
    {"sha3", 0, 0, 0, 17, 0},    {"dotprod", 0, 0, 0, 20, 0},
    {"sve", 0, 0, 0, 22, 0},     {"fp16fml", 0, 0, 0, 23, 0},
    {"sve2", 0, 0, 1, 1, 0},     {"fptoint", 0, 0, 1, 8, 0},
    {"i8mm", 0, 0, 1, 13, 0},    {"bf16", 0, 0, 1, 14, 0},
    {"cssc", 0, 0, 1, 34, 0},    {"mops", 0, 0, 1, 43, 0},
};

std::vector<ToposCpuFeature> topos::getRequiredFeatures(const Target &target) {
  std::unique_ptr<TargetMachine> machine = target.createMachine();
  StringSet<> enabled;
  for (const SubtargetFeatureKV &feature :
       machine->getMCSubtargetInfo()->getEnabledProcessorFeatures())
    enabled.insert(feature.Key);

  ArrayRef<ToposCpuFeature> known;
  if (machine->getTargetTriple().isX86())
    known = kX86Features;
  else if (machine->getTargetTriple().isAArch64())
    known = kAArch64Features;
  std::vector<ToposCpuFeature> required;
  copy_if(known, std::back_inserter(required),
          [&](const auto &feature) { return enabled.contains(feature.name); });
  return required;
}

Error topos::checkRunsOnHost(const Target &target) {
  if (Triple(target.triple).getArch() !=
      Triple(sys::getProcessTriple()).getArch())
    return createStringError("this machine cannot run code for " +
                             target.triple);
  // Only the host's own description lists features.
  if (!target.features.empty())
    return Error::success();
  for (const ToposCpuFeature &feature : getRequiredFeatures(target))
    if (!toposHasCpuFeature(&feature))
      return createStringError("this machine cannot run code for the CPU '" +
                               target.cpu + "': it lacks " + feature.name);
  return Error::success();
}
