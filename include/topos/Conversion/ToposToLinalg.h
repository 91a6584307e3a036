//===- ToposToLinalg.h - The parts of the conversion to linalg --*- C++ -*-===//

#ifndef TOPOS_CONVERSION_TOPOSTOLINALG_H
#define TOPOS_CONVERSION_TOPOSTOLINALG_H

#include "mlir/Transforms/DialectConversion.h"

namespace topos {

/// Turns a selection into a tensor of its indices, and makes integers signless.
/// Where a value has to keep its type, it gets an unrealized cast.
struct ToposTypeConverter : mlir::TypeConverter {
  ToposTypeConverter();
};

/// Adds a pattern for each topos op but the requests. They need known ranks,
/// and create ops of the arith, cf, linalg, math, scf and tensor dialects.
void populateToposToLinalgPatterns(const mlir::TypeConverter &converter,
                                   mlir::RewritePatternSet &patterns,
                                   bool widenLongScatters = false);

/// Adds a pattern that converts the types of builtin, arith, cf, func, linalg,
/// scf and tensor ops, and makes those ops legal once their types are.
void populateToposRetypingPatterns(const mlir::TypeConverter &converter,
                                   mlir::RewritePatternSet &patterns,
                                   mlir::ConversionTarget &target);

} // namespace topos

#endif // TOPOS_CONVERSION_TOPOSTOLINALG_H
