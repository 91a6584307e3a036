//===- EmitMasks.h - What leaving out masked tiles takes --------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_EMITMASKS_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_EMITMASKS_H

#include "Codegen/Schedule/Strips/StripBuilder.h"

namespace topos::kernel {

/// For one mask and each strip, the first live tile and the one past the last.
/// Among dynamic columns that counts from the end, so that a guess of 0 for
/// both, as where the tasks of a block are estimated, leaves nothing out.
struct LiveTiles {
  mlir::Value from, to;
  /// How the position in those tensors moves with each counter.
  Sizes strides;
};

/// Unless it `skips`, every tile is live. The kernels then stay the same, and
/// are compiled once.
LiveTiles findLiveTiles(StripBuilder &b, const Band &band, const Cut &cut,
                        Mask mask, const Piece &piece, bool skips);

/// Whether a dynamic band is to run in full at once. One strip would not repay
/// the checks, and in an empty band they might read what is not there.
mlir::Value emitIsUnfit(StripBuilder &b, const Band &band, const Cut &cut);

/// Whether all `assumptions` hold. `tensors` maps the members' results to what
/// the strips have made of them.
mlir::Value emitChecks(StripBuilder &b, llvm::ArrayRef<Assumption> assumptions,
                       const mlir::IRMapping &tensors);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_EMITMASKS_H
