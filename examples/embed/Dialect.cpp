//===- Dialect.cpp - The geo dialect, which knows nothing of Topos --------===//

#include "Geo.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "Dialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Types.cpp.inc"

#define GET_OP_CLASSES
#include "Ops.cpp.inc"

void geo::GeoDialect::initialize() {
  addTypes<PointType>();
  addOperations<AddOp, CoordinatesOp, LengthOp, PointOp>();
}
