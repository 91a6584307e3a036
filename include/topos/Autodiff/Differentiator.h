//===- Differentiator.h - Derivatives of blocks and functions ---*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_DIFFERENTIATOR_H
#define TOPOS_AUTODIFF_DIFFERENTIATOR_H

#include "topos/Autodiff/Arithmetic.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

#include <cstdint>

namespace topos {

/// Which derivative of a function to make. A result is floating if it has a
/// cotangent type, or is a buffer of floats. The derivative of a buffer in
/// `wrt` is a further buffer argument, and is not returned.
enum class DerivativeMode : std::uint8_t {
  /// `f_grad(arguments)` returns the results, then a gradient per `wrt` entry.
  Grad,
  /// `f_vjp` is the same, but also takes a seed per floating result.
  Vjp,
  /// `f_jvp` also takes a tangent per `wrt` entry, and returns the results,
  /// then a tangent per floating result.
  Jvp,
  /// `f_forward(arguments)` returns the results, then the residuals.
  /// `f_backward(residuals, seeds)` returns a gradient per `wrt` entry.
  Split,
};

/// Builds derivatives by the rules that ops have registered. Every failure has
/// been reported as a diagnostic. It caches symbol tables, so functions that
/// are added while it lives must be inserted through `getSymbolTables`.
///
/// The methods on blocks rewrite the block in place: they inline calls,
/// replace loops and the block's own buffers, and drop fast-math flags. So pass
/// a copy of what must be kept, and fetch values from their users afterwards.
/// For the same reason a seed or tangent must not be the result of a call, a
/// load or an op with regions in that block.
class Differentiator {
public:
  /// A null entry is a derivative that nothing reached.
  using Derivatives = mlir::FailureOr<llvm::SmallVector<mlir::Value>>;

  explicit Differentiator(ArithmeticChooser choose = chooseUpstreamArithmetic)
      : choose(choose) {}

  /// Loads the dialects in which derivatives are written.
  static void getDependentDialects(mlir::DialectRegistry &registry);

  /// Sweeps backward over the builder's block, from one seed per output, and
  /// returns the cotangent of each `wrt` value: any that the block defines or
  /// uses. The builder is at the block's end or terminator.
  Derivatives pullBack(mlir::OpBuilder &builder, mlir::ValueRange outputs,
                       mlir::ValueRange seeds, mlir::ValueRange wrt) {
    return pullBack(*builder.getInsertionBlock(), builder, outputs, seeds, wrt);
  }

  /// The same, with the builder in another block. See Residuals.h for how that
  /// block then gets the values of `block` that it uses.
  Derivatives pullBack(mlir::Block &block, mlir::OpBuilder &builder,
                       mlir::ValueRange outputs, mlir::ValueRange seeds,
                       mlir::ValueRange wrt);

  /// Applies the reverse rule of `op` alone, which is left as it is, to one
  /// seed per result; a seed may be null. Returns a cotangent per operand, null
  /// for one that is data or for which `isWanted`, if given, is false.
  Derivatives pullBackOp(mlir::OpBuilder &builder, mlir::Operation *op,
                         llvm::ArrayRef<mlir::Value> seeds,
                         llvm::function_ref<bool(unsigned)> isWanted = nullptr);

  /// Sweeps forward over `block`, from one tangent per `wrt` value, and returns
  /// the tangent of each output. No `wrt` value may depend on another.
  Derivatives pushForward(mlir::Block &block, mlir::ValueRange wrt,
                          mlir::ValueRange tangents, mlir::ValueRange outputs);

  /// Adds a derivative of `function` with respect to the arguments `wrt` after
  /// it, and returns the new function, or the two halves of a split. A name
  /// that is taken gets a suffix. `output` is the result that `Grad` seeds.
  mlir::FailureOr<llvm::SmallVector<mlir::func::FuncOp, 2>>
  addDerivative(mlir::FunctionOpInterface function, DerivativeMode mode,
                llvm::ArrayRef<int64_t> wrt, int64_t output = 0);

  const Arithmetic &getArithmetic(mlir::Block &block) const {
    return choose(block);
  }
  mlir::SymbolTableCollection &getSymbolTables() { return symbolTables; }

private:
  friend class Sweep;

  ArithmeticChooser choose;
  mlir::SymbolTableCollection symbolTables;
  /// The size of the functions added so far, which share one limit.
  int64_t addedOpCount = 0;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_DIFFERENTIATOR_H
