//===- Dots.h - Lowers dots of pairs of bf16 --------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_TOLLVM_DOTS_H
#define TOPOS_LIB_CODEGEN_TOLLVM_DOTS_H

#include "Codegen/IR/KernelOps.h"
#include "Codegen/Target.h"

namespace topos::kernel {

/// Replaces `dot` and the addition that takes it with the target's instruction,
/// or else `dot` alone with plain arithmetic.
void lowerDot(DotOp dot, const Target &target);

/// Replaces `square` with the target's instruction, or else with two dots.
void lowerSquareDot(SquareDotOp square, const Target &target);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_TOLLVM_DOTS_H
