//===- BufferEntry.h - Entries that take or give memrefs --------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_BUFFERENTRY_H
#define TOPOS_LIB_SOURCE_BUFFERENTRY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace topos {

/// The tensor type that the host passes for a memref type. Others stay.
mlir::Type getHostType(mlir::Type type);

bool passesBuffers(mlir::func::FuncOp function);

/// Makes `function` private, and gives its name to one that calls it and has a
/// tensor for each memref. After its own results, that one returns each memref
/// argument that may be written, marked `topos.in_place`. `hostTypes` has a
/// type per argument, of which those of the memrefs count.
mlir::LogicalResult passBuffersAsTensors(mlir::func::FuncOp function,
                                         mlir::TypeRange hostTypes);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_BUFFERENTRY_H
