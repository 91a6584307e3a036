//===- Signature.h - What a function takes and gives ------------*- C++ -*-===//

#ifndef TOPOS_EXECUTION_SIGNATURE_H
#define TOPOS_EXECUTION_SIGNATURE_H

#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace topos {

/// A function's arguments and results as host tensors. A scalar has rank 0,
/// and an `index` is an i64.
struct Signature {
  struct Argument {
    TensorSpec spec;
    /// The name in `topos.parameter`, if the argument is marked.
    std::optional<std::string> parameter;
  };

  struct Result {
    TensorSpec spec;
    /// The argument that `topos.in_place` writes this result over.
    std::optional<unsigned> inPlace;
  };

  /// Fails on a type that no host tensor can hold, or a wrong `topos.in_place`.
  static llvm::Expected<Signature> get(mlir::func::FuncOp function);

  /// Fails, naming both types, unless `values` fit the arguments. Also fails on
  /// a borrowed tensor whose extents or address no tensor can have.
  llvm::Error checkArguments(llvm::ArrayRef<Tensor> values) const;

  /// Whether every extent of every argument and result is known.
  bool isStatic() const;

  std::string name;
  std::vector<Argument> arguments;
  std::vector<Result> results;
};

} // namespace topos

#endif // TOPOS_EXECUTION_SIGNATURE_H
