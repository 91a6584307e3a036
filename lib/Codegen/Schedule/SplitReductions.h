//===- SplitReductions.h - Reduces in segments -------------------------*- C++
//-*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_SPLITREDUCTIONS_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_SPLITREDUCTIONS_H

#include "Codegen/IR/KernelOps.h"

namespace topos::kernel {

struct SplitReduction {
  /// Reduces each whole segment to a partial result.
  NestOp segments;
  /// Combines those, and runs the epilogue.
  NestOp total;
};

/// Replaces `nest`, whose reductions may be reordered, by cutting the ordered
/// loop `cutLoop` into segments of `segmentSize`. The ordered loops before it
/// become parallel. A last, shorter segment gets a nest of its own.
SplitReduction splitReduction(NestOp nest, unsigned cutLoop,
                              int64_t segmentSize);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_SPLITREDUCTIONS_H
