//===- Measure.h - What a call needs, given its extents ---------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_TOLLVM_MEASURE_H
#define TOPOS_LIB_CODEGEN_TOLLVM_MEASURE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace topos::kernel {

/// On a public function whose program is to have a `measure`.
inline constexpr llvm::StringLiteral kMeasuredAttr = "topos_kernel.measured";

/// On the constant of such a program: the `formulas` of its measure.
inline constexpr llvm::StringLiteral kFormulasAttr = "topos_kernel.formulas";

struct Measure {
  /// Works out the `measure` of topos/Runtime/Program.h for `entry`, which has
  /// buffers and only the control flow of the `cf` dialect. Fails if the shape
  /// of a result depends on data.
  static mlir::FailureOr<Measure> build(mlir::func::FuncOp entry);

  /// It is in no module yet.
  mlir::func::FuncOp function;
  /// For each dynamic axis of the results, an affine map from the dynamic axes
  /// of the arguments as symbols, or a unit if no short one gives its extent.
  mlir::ArrayAttr formulas;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_TOLLVM_MEASURE_H
