//===- Options.h - What the code generator can be told ----------*- C++ -*-===//

#ifndef TOPOS_CODEGEN_OPTIONS_H
#define TOPOS_CODEGEN_OPTIONS_H

#include <cstdint>
#include <string>

namespace topos {

enum class Numerics : std::uint8_t {
  /// May reorder sums, use FMA inside them, and use vector math.
  Fast,
  /// Gives the interpreter's bits.
  Exact,
};

struct CodegenOptions {
  Numerics numerics = Numerics::Fast;
  /// An LLVM CPU name. Empty or "native" is the host.
  std::string cpu;
  /// An LLVM target triple. Empty is the host's.
  std::string triple;
  /// Whether the program reports the time that each kernel takes.
  bool profile = false;
  /// Whether a long call polls the handler of topos/Support/Interrupts.h.
  bool interruptible = false;
  /// The cores to cut the work for. Zero is this machine's, or 8 in an export
  /// for a named CPU. A call may have any threads, and gives the same bits.
  unsigned cores = 0;
};

} // namespace topos

#endif // TOPOS_CODEGEN_OPTIONS_H
