//===- NamedExtents.h - What `topos.extents` says of an entry ---*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_NAMEDEXTENTS_H
#define TOPOS_LIB_SOURCE_NAMEDEXTENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace topos {

/// The name of an axis of an argument, which is empty if it has none.
llvm::StringRef getExtentName(mlir::func::FuncOp function, unsigned argument,
                              unsigned axis);

/// Makes `function` start with checks that axes of one name are equal. The code
/// generator then gives them one symbol.
void checkNamedExtents(mlir::func::FuncOp function);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_NAMEDEXTENTS_H
