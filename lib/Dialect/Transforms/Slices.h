//===- Slices.h - Windows and rows in upstream ops --------------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_SLICES_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_SLICES_H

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

/// The place of a slice of `tensor` that has `length` entries of one axis.
inline llvm::SmallVector<mlir::Range> getWindow(mlir::Value tensor,
                                                int64_t axis,
                                                mlir::OpFoldResult start,
                                                int64_t length = 1) {
  mlir::Builder b(tensor.getContext());
  llvm::SmallVector<mlir::Range> place;
  for (int64_t n : getTensorType(tensor).getShape())
    place.push_back({b.getIndexAttr(0), b.getIndexAttr(n), b.getIndexAttr(1)});
  place[axis] = {start, b.getIndexAttr(length), b.getIndexAttr(1)};
  return place;
}

/// Builds a loop whose body gets each row's number, its index, and the carries.
template <typename Body>
mlir::ValueRange forEachRow(mlir::ImplicitLocOpBuilder &b, mlir::Value indices,
                            mlir::ValueRange carries, Body body) {
  using namespace mlir;
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value count =
      arith::ConstantIndexOp::create(b, getTensorType(indices).getDimSize(0));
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
