//===- Slices.h - Windows and rows in upstream ops --------------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_SLICES_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_SLICES_H

#include "Support/Length.h"
#include "topos/Dialect/Dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace topos {

inline mlir::RankedTensorType getTensorType(mlir::Value tensor) {
  return mlir::cast<mlir::RankedTensorType>(tensor.getType());
}

/// The tensor of indices that stands for a selection.
inline mlir::RankedTensorType getIndicesType(SelectionType type) {
  unsigned width = llvm::isInt<32>(type.getVocab()) ? 32 : 64;
  return mlir::RankedTensorType::get(
      type.getCount(), mlir::IntegerType::get(type.getContext(), width));
}

/// The place, in `shape`, of a slice that has `length` entries of one axis.
inline llvm::SmallVector<mlir::Range>
getWindow(mlir::OpBuilder &b, llvm::ArrayRef<Length> shape, int64_t axis,
          mlir::OpFoldResult start, const Length &length = 1) {
  llvm::SmallVector<mlir::Range> place;
  for (auto [position, extent] : llvm::enumerate(shape)) {
    bool isCut = static_cast<int64_t>(position) == axis;
    place.push_back({isCut ? start : b.getIndexAttr(0),
                     (isCut ? length : extent).getMixed(b.getContext()),
                     b.getIndexAttr(1)});
  }
  return place;
}

/// The place of one row of `tensor`.
inline llvm::SmallVector<mlir::Range>
getRow(mlir::OpBuilder &b, mlir::Value tensor, mlir::Value row) {
  return getWindow(b, getLengths(b, tensor), /*axis=*/0, row);
}

/// Builds a loop whose body gets each row's number, its index, and the carries.
template <typename Body>
mlir::ValueRange forEachRow(mlir::ImplicitLocOpBuilder &b, mlir::Value indices,
                            mlir::ValueRange carries, Body body) {
  using namespace mlir;
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value count = Length(b, indices, 0).materialize(b, b.getLoc());
  Value one = arith::ConstantIndexOp::create(b, 1);
  auto buildBody = [&](OpBuilder &, Location, Value row, ValueRange held) {
    Value index = arith::IndexCastOp::create(
        b, b.getIndexType(), tensor::ExtractOp::create(b, indices, row));
    scf::YieldOp::create(b, ValueRange(body(row, index, held)));
  };
  return scf::ForOp::create(b, zero, count, one, carries, buildBody)
      .getResults();
}

} // namespace topos

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_SLICES_H
