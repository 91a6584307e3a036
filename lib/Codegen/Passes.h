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

/// Adds the passes from upstream ops on tensors to scheduled kernels on
/// buffers. Calls must have been inlined.
void addLinalgToSchedulePasses(mlir::OpPassManager &pm,
                               const CodegenOptions &options);

/// Adds the passes that take those kernels to affine loops over vectors.
void addScheduleToAffinePasses(mlir::OpPassManager &pm);

/// Adds the passes that take those loops to the LLVM dialect.
void addAffineToLLVMPasses(mlir::OpPassManager &pm,
                           const CodegenOptions &options);

} // namespace topos

#endif // TOPOS_LIB_CODEGEN_PASSES_H
