//===- Matrices.h - Multiplies packed factors with AMX ----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_MATRICES_H
#define TOPOS_LIB_CODEGEN_EMIT_MATRICES_H

#include "Codegen/Emit/Packing.h"

namespace topos::kernel {

/// Takes the dots of a tile in matrix registers.
class MatrixUnit {
public:
  MatrixUnit(Cursor &cursor, const PackedRows &a, const PackedColumns &b);

  /// The sums of the tile at the cursor over the current spans of the depth, as
  /// `rows` rows of `vectors` vectors.
  Values multiply(int64_t rows, int64_t vectors);

private:
  Values step(mlir::ValueRange sums, int64_t vectors);

  Cursor &cursor;
  const PackedRows &a;
  const PackedColumns &b;
  /// The only way from a matrix register to vectors is through memory.
  VectorArray results;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_MATRICES_H
