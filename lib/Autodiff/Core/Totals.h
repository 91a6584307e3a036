//===- Totals.h - Totals that loops add up in f32 ---------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_CORE_TOTALS_H
#define TOPOS_AUTODIFF_CORE_TOTALS_H

#include "topos/Autodiff/Activity.h"
#include "topos/Autodiff/Arithmetic.h"

namespace topos {

/// Makes the loops of `block` take their active 16-bit values from outside as
/// f32, and truncate them where they use them. That changes no result, but the
/// cotangents of all trips then add up in f32. Returns whether it changed
/// anything, in which case `activity` is out of date.
bool widenTotals(mlir::Block &block, const Activity &activity,
                 const Arithmetic &arithmetic);

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_TOTALS_H
