//===- Matrices.cpp - Multiplies packed factors with AMX ------------------===//
//
// A function fixes the shape of each register once. So all matrices are whole,
// and a tile at an edge computes some sums from stale scratch, and drops them.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Emit/Matrices.h"

#include "mlir/Dialect/AMX/AMXDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos::kernel;

static Value loadPairs(ImplicitLocOpBuilder &builder, const Address &rows) {
  auto type =
      amx::TileType::get({kMatrixSide, 2 * kMatrixSide}, builder.getBF16Type());
  return amx::TileLoadOp::create(
      builder, type, rows.buffer, rows.base,
      arith::ConstantIndexOp::create(builder, rows.stride.getStatic()));
}

MatrixUnit::MatrixUnit(Cursor &cursor, const PackedRows &a,
                       const PackedColumns &b)
    : cursor(cursor), a(a), b(b),
      results(cursor.frame, cursor.plan.sum.getType(), kMatrixSide,
              kMatrixSide * kMatricesPerSide * kMatricesPerSide) {}

Values MatrixUnit::step(ValueRange sums, int64_t vectors) {
  ImplicitLocOpBuilder &builder = cursor.frame.builder;
  Values columns, next;
  for (int64_t vector : llvm::seq(vectors))
    columns.push_back(loadPairs(builder, b.locateSteps(vector)));
  for (int64_t row = 0; next.size() < sums.size(); row += kMatrixSide) {
    Value rows = loadPairs(builder, a.locateRows(row));
    for (Value column : columns) {
      Value sum = sums[next.size()];
      next.push_back(
          amx::TileMulFOp::create(builder, sum.getType(), rows, column, sum));
    }
  }
  return next;
}

Values MatrixUnit::multiply(int64_t rows, int64_t vectors) {
  ImplicitLocOpBuilder &builder = cursor.frame.builder;
  auto type =
      amx::TileType::get({kMatrixSide, kMatrixSide}, builder.getF32Type());
  Values sums(llvm::divideCeilSigned(rows, kMatrixSide) * vectors);
  for (Value &sum : sums)
    sum = amx::TileZeroOp::create(builder, type);

  sums = cursor.forEachRunOfSteps(
      sums, [&](ValueRange soFar) { return step(soFar, vectors); });

  const Value *sum = sums.begin();
  for (int64_t row = 0; row < rows; row += kMatrixSide) {
    for (int64_t vector : llvm::seq(vectors)) {
      Address to = results.locate((row * vectors) + vector);
      amx::TileStoreOp::create(
          builder, to.buffer, to.base, *sum++,
          arith::ConstantIndexOp::create(builder, vectors * kMatrixSide));
    }
  }
  return llvm::map_to_vector<6>(llvm::seq(rows * vectors), [&](int64_t number) {
    return results.load(number);
  });
}
