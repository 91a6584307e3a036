//===- Target.h - The machine that code is generated for --------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_TARGET_H
#define TOPOS_LIB_CODEGEN_TARGET_H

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
  /// Describes `cpu` on `triple`; either may be empty for the host's. With no
  /// `cores`, counts the host's, or assumes a few for another CPU. Fails on a
  /// name that LLVM does not know.
  static llvm::Expected<Target>
  get(llvm::StringRef cpu, llvm::StringRef triple = {}, unsigned cores = 0);

  /// All that decides the code, but for `triple` and `features`, in one line.
  std::string describe() const;

  /// Makes a machine that emits position-independent code for this target, and
  /// that never contracts a multiply and an add.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  std::string triple;
  std::string cpu;
  /// LLVM's feature string: what the host reports, or empty for a named CPU.
  std::string features;

  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  /// The cache that one core has to itself.
  int64_t l2CacheBytes = 0;
  int64_t cores = 1;
  bool hasFma = false;
  /// Whether one instruction adds two products of bf16 to each f32 lane.
  bool hasPairedDots = false;
  /// Whether another does so twice, for a square of four lanes.
  bool hasSquareDots = false;
  /// Whether another multiplies whole matrices of pairs, in registers of their
  /// own.
  bool hasMatrixDots = false;
  /// The letter of this instruction set in libmvec's symbols, or 0 if none.
  char vectorAbi = 0;
};

} // namespace topos

#endif // TOPOS_LIB_CODEGEN_TARGET_H
