//===- OutlineLoops.h - Gives loops functions of their own ------*- C++ -*-===//

#ifndef TOPOS_LIB_BACKEND_OUTLINELOOPS_H
#define TOPOS_LIB_BACKEND_OUTLINELOOPS_H

namespace llvm {
class Function;
} // namespace llvm

namespace topos {

/// Moves the outermost loops of `function` to new functions, which equal loops
/// share. LLVM takes quadratic time in the loops of one function.
void outlineLoops(llvm::Function &function);

} // namespace topos

#endif // TOPOS_LIB_BACKEND_OUTLINELOOPS_H
