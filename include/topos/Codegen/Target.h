//===- Target.h - The machine that code is generated for --------*- C++ -*-===//

#ifndef TOPOS_CODEGEN_TARGET_H
#define TOPOS_CODEGEN_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <memory>
#include <string>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace topos {

/// A CPU as the code generator sees it. Instruction sets differ only in these
/// numbers, never in code paths.
struct Target {
  /// Describes `cpu` on `triple`; either may be empty for the host's. Fails on
  /// a name that LLVM does not know.
  static llvm::Expected<Target> get(llvm::StringRef cpu,
                                    llvm::StringRef triple = {});

  /// Makes a machine that emits position-independent code for this target, and
  /// that never contracts a multiply and an add.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  std::string triple;
  std::string cpu;
  /// LLVM's feature string: what the host reports, or empty for a named CPU.
  std::string features;

  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  int64_t l2CacheBytes = 0;
  bool hasFma = false;
  /// The letter of this instruction set in libmvec's symbols, or 0 if none.
  char vectorAbi = 0;
};

} // namespace topos

#endif // TOPOS_CODEGEN_TARGET_H
