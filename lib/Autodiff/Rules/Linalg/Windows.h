//===- Windows.h - A sum whose output map has windows -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_LINALG_WINDOWS_H
#define TOPOS_AUTODIFF_RULES_LINALG_WINDOWS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cstdint>
#include <numeric>
#include <optional>

namespace topos {

/// An axis of the output whose index is stride·position + dilation·tap +
/// offset.
struct Window {
  /// Taps that are a period apart reach one entry, from positions a step apart.
  int64_t getPeriod() const { return stride / std::gcd(stride, dilation); }
  int64_t getStep() const { return dilation / std::gcd(stride, dilation); }

  unsigned axis = 0;
  mlir::AffineExpr index, position;
  /// Null if the axis is only strided or shifted.
  mlir::AffineExpr tap;
  int64_t stride = 1, dilation = 1, offset = 0;
  /// If the taps run backward, the last of them, from which they are counted.
  int64_t reversedFrom = 0;
  /// Whether the taps are to be taken one by one, which needs no padding.
  bool isUnrolled = false;
};

/// A generic that adds terms to zeros through windows, and that can become a
/// few convolutions.
class WindowedSum {
public:
  /// What an axis of an input has to do with a window.
  enum class Role : std::uint8_t { None, Position, Tap, Entry, Other };

  static std::optional<WindowedSum> match(mlir::linalg::GenericOp op);

  /// The number of the window whose loops `expr` uses, and how it does.
  std::pair<size_t, Role> classify(mlir::AffineExpr expr) const;

  /// Whether `term` is 0 where the position of `window` is in the padding,
  /// given finite inputs. It then needs no mask, and a contraction stays one.
  bool vanishes(mlir::Value term, const Window &window) const;

  static unsigned getNumber(mlir::AffineExpr loop) {
    return llvm::cast<mlir::AffineDimExpr>(loop).getPosition();
  }

  mutable mlir::linalg::GenericOp op;
  llvm::SmallVector<int64_t> extents;
  mlir::AffineMap outputMap;
  /// The inputs that the body reads.
  llvm::SmallVector<mlir::OpOperand *> inputs;
  llvm::SmallVector<Window, 2> windows;

private:
  explicit WindowedSum(mlir::linalg::GenericOp op)
      : op(op), extents(op.getStaticLoopRanges()),
        outputMap(op.getIndexingMapsArray().back()) {}

  bool matchWindows();
  bool matchWindow(unsigned axis, int64_t extent);
  bool haveAllAxesRoles() const;
  int64_t countPieces(const Window &window) const;
  void unrollWindows();
};

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_LINALG_WINDOWS_H
