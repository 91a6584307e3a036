//===- Translations.h - Ops of one result, in StableHLO ---------*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_TOPOSTOSTABLEHLO_TRANSLATIONS_H
#define TOPOS_LIB_CONVERSION_TOPOSTOSTABLEHLO_TRANSLATIONS_H

#include "Conversion/ToposToStableHLO/HloBuilder.h"

namespace topos::hlo {

/// Each builds the result of `op`, which has `type`, from its translated
/// operands. That is null if the op has no counterpart.
mlir::Value translateToposOp(HloBuilder &builder, mlir::Operation *op,
                             mlir::RankedTensorType type,
                             mlir::ValueRange operands);
mlir::Value translateUpstreamOp(HloBuilder &builder, mlir::Operation *op,
                                mlir::RankedTensorType type,
                                mlir::ValueRange operands);

/// What `topos.random` draws from `key`.
mlir::Value drawRandom(HloBuilder &builder, mlir::Value key,
                       mlir::RankedTensorType type);

} // namespace topos::hlo

#endif // TOPOS_LIB_CONVERSION_TOPOSTOSTABLEHLO_TRANSLATIONS_H
