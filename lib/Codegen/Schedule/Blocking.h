//===- Blocking.h - The steps of running nests in blocks --------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_BLOCKING_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_BLOCKING_H

#include "Codegen/IR/KernelOps.h"
#include "Codegen/Target.h"
#include "topos/Codegen/Options.h"

namespace topos::kernel {

/// Nests in which a block of each needs only the same block of the earlier
/// ones.
struct Chain {
  /// The nests in program order, and the loop that each is cut along.
  llvm::SmallVector<NestOp> nests;
  llvm::SmallVector<unsigned> loops;
  /// The ops among them that need their results, and so must move behind them.
  llvm::SmallVector<mlir::Operation *> deferred;
  /// An estimate, unless all nests are static.
  int64_t blocks = 1;
  /// The largest tensor that one nest passes to another, and its estimate.
  Size largest = 0;
  int64_t largestBytes = 0;

  /// Only a run can settle the blocks of a chain that is not static. Each takes
  /// some of these items, such as sequences. Their number divides every loop.
  bool isStatic = true;
  Size items = 0;
  /// That a block should have `least` of what all blocks have `total` of.
  struct Need {
    int64_t least;
    Size total;
  };
  llvm::SmallVector<Need, 0> needs;
};

/// Gathers the later nests that gain from running block by block with `seed`.
Chain findChain(NestOp seed, const Target &target, Numerics numerics);

/// A second cut of each block, as of an image into some of its channels.
struct Parts {
  /// The loop that each nest is cut along, which may be that of the blocks.
  llvm::SmallVector<unsigned> loops;
  int64_t count = 1;
};

/// Cuts blocks that are too large for the cache, if no two parts would share an
/// operand. The loops of `chain` must all be parallel, so no sum changes.
Parts findParts(const Chain &chain, const Target &target);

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

/// The same for `count` segments of `size` terms each, which lie `distance`
/// apart. These must cover the loop once the caller is done with them.
SplitReduction splitReduction(NestOp nest, unsigned cutLoop, const Size &count,
                              const Size &distance, const Size &size);

/// Moves `nests` into a launch at the place of the last. Its results are the
/// `outputs`, which are results of the nests; all their other results start
/// from a `tensor.empty`, which becomes scratch. The launch's block number
/// replaces `blockNumber`, if that is given.
LaunchOp createLaunch(llvm::ArrayRef<NestOp> nests, mlir::ValueRange outputs,
                      const Size &blocks = 1, mlir::Value blockNumber = {});

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_BLOCKING_H
