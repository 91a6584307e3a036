//===- SizesAttr.h - Sizes as the IR holds and prints them ------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SIZES_SIZESATTR_H
#define TOPOS_LIB_CODEGEN_SIZES_SIZESATTR_H

#include "Codegen/Sizes/Size.h"

#include "mlir/IR/OpImplementation.h"

namespace topos::kernel {

/// Polynomials in the symbols of a nest, printed as `[4 * s0 * s1, s0 + 1, 1]`.
///
/// It is a builtin array, so that the interpreter can read it. That has the
/// number of sizes and the constant term of each. Then, for every other term,
/// it has the position of its size, its factor, its degree and the position of
/// each of its symbols.
class SizesAttr : public mlir::DenseI64ArrayAttr {
public:
  using mlir::DenseI64ArrayAttr::DenseI64ArrayAttr;
  static bool classof(mlir::Attribute attr);

  /// Appends to `symbols` those that it lacks.
  static SizesAttr encode(mlir::MLIRContext *context,
                          llvm::ArrayRef<Size> sizes,
                          llvm::SmallVectorImpl<mlir::Value> &symbols);
  Sizes decode(mlir::ValueRange symbols) const;
  /// How many symbols `decode` needs.
  size_t countSymbols() const;

  llvm::ArrayRef<int64_t> getConstants() const {
    return asArrayRef().slice(1, asArrayRef().front());
  }
  llvm::ArrayRef<int64_t> getTerms() const {
    return asArrayRef().drop_front(1 + asArrayRef().front());
  }
};

mlir::ParseResult parseSizes(mlir::AsmParser &parser, SizesAttr &sizes);
void printSizes(mlir::AsmPrinter &printer, mlir::Operation *, SizesAttr sizes);

/// The last size is the start, as in `[s0, 1] + 2`. It is left out if it is 0.
mlir::ParseResult parseAccess(mlir::AsmParser &parser, SizesAttr &access);
void printAccess(mlir::AsmPrinter &printer, mlir::Operation *,
                 SizesAttr access);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SIZES_SIZESATTR_H
