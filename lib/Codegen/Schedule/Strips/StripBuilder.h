//===- StripBuilder.h - What writes the ops of strips -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_STRIPBUILDER_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_STRIPBUILDER_H

#include "Codegen/Schedule/Strips/Strips.h"

namespace topos::kernel {

class StripBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Values = llvm::SmallVector<mlir::Value>;

  mlir::Value index(const Size &size) {
    return size.materialize(*this, getLoc());
  }
  mlir::Value int32(const Size &size);
  mlir::Value createEmpty(llvm::ArrayRef<Size> shape, mlir::Type element);
  /// `Σ strides · counters`, or null if that is always 0.
  mlir::Value dot(llvm::ArrayRef<Size> strides, mlir::ValueRange counters);

  /// Builds a nest in the space of `map`, from a copy of the body of `nest`.
  NestOp derive(NestOp nest, const LoopMap &map, unsigned numOrdered,
                mlir::IRMapping mapping,
                llvm::function_ref<Values(mlir::IRMapping &)> store);
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_STRIPBUILDER_H
