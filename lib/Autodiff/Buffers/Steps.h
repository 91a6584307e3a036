//===- Steps.h - What comes before and after promotion ----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_BUFFERS_STEPS_H
#define TOPOS_AUTODIFF_BUFFERS_STEPS_H

#include "Autodiff/Buffers/Buffers.h"

namespace topos {

/// Rewrites the ops on buffers that have no counterpart on tensors into others
/// that have one.
void normalizeAccesses(mlir::Block &block);

/// Builds a run-time check that no buffer that is written overlaps another.
void checkDisjoint(mlir::ImplicitLocOpBuilder &builder,
                   llvm::ArrayRef<OuterBuffer> buffers);

} // namespace topos

#endif // TOPOS_AUTODIFF_BUFFERS_STEPS_H
