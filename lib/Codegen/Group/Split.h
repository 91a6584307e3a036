//===- Split.h - Reduces block by block -------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_GROUP_SPLIT_H
#define TOPOS_LIB_CODEGEN_GROUP_SPLIT_H

#include "Codegen/Kernel/KernelOps.h"

namespace topos::kernel {

struct SplitReduction {
  /// Reduces each whole block to a partial result.
  NestOp blocks;
  /// Combines those, and runs the epilogue.
  NestOp total;
};

/// Replaces `nest`, whose reductions may be reordered, by cutting the ordered
/// loop `cutLoop` into blocks of `blockSize`. The ordered loops before it
/// become parallel. A last, shorter block gets a nest of its own.
SplitReduction splitReduction(NestOp nest, unsigned cutLoop, int64_t blockSize);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_GROUP_SPLIT_H
