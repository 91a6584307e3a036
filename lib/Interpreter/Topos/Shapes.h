//===- Shapes.h - The shapes of topos ops as they run -----------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_TOPOS_SHAPES_H
#define TOPOS_LIB_INTERPRETER_TOPOS_SHAPES_H

#include "Interpreter/Values/Datum.h"

namespace topos::interpreter {

/// That of a selection. It holds its indices, and has a dynamic one as its
/// bits.
int64_t getVocab(mlir::Value selection, const Datum &datum);

/// Checks the extents of `operands`, and returns those of each result. A
/// selection has its count and its vocab.
Expected<llvm::SmallVector<Index, 1>>
findResultShapes(mlir::Operation *op, llvm::ArrayRef<Datum> operands);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_TOPOS_SHAPES_H
