//===- Passes.h - The code generator's passes -------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_PASSES_H
#define TOPOS_LIB_CODEGEN_PASSES_H

#include "topos/Codegen/Options.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/CommandLine.h"

namespace topos {

/// The spellings of `Numerics`, for a command-line or pass option.
inline llvm::cl::ValuesClass getNumericsValues() {
  return llvm::cl::values(
      clEnumValN(Numerics::Fast, "fast",
                 "May reorder sums and use vector math"),
      clEnumValN(Numerics::Exact, "exact", "Gives the interpreter's bits"));
}

#define GEN_PASS_DECL
#include "Codegen/Passes.h.inc"

/// Declares `registerCodegenPasses`.
#define GEN_PASS_REGISTRATION
#include "Codegen/Passes.h.inc"

/// Registers the dialects and interface models that these passes need.
void registerCodegenDialects(mlir::DialectRegistry &registry);

/// What `--topos-cut-halves` adds to a function's name for each half, and its
/// list of the primals that the backward one takes.
inline constexpr llvm::StringLiteral kForwardSuffix = "_forward";
inline constexpr llvm::StringLiteral kBackwardSuffix = "_backward";
inline constexpr llvm::StringLiteral kPrimalsAttr = "topos_kernel.primals";

/// What a pipeline ends with: nests that store only what is worth keeping,
/// kernels on buffers that have their schedules, affine loops over vectors, or
/// the LLVM dialect.
enum class Stage : std::uint8_t { Fusion, Schedule, Affine, LLVM };

/// Adds the passes that take upstream ops on tensors to `last`. Calls must have
/// been inlined.
void addCodegenPasses(mlir::OpPassManager &pm, const CodegenOptions &options,
                      Stage last);

} // namespace topos

#endif // TOPOS_LIB_CODEGEN_PASSES_H
