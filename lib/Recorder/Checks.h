//===- Checks.h - What a recorder asks of its operands ----------*- C++ -*-===//

#ifndef TOPOS_LIB_RECORDER_CHECKS_H
#define TOPOS_LIB_RECORDER_CHECKS_H

#include "topos/Tape/Recorder.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

namespace topos::recording {

inline llvm::Error checkSpec(const TensorSpec &spec) {
  if (llvm::is_contained(spec.shape, 0))
    return llvm::createStringError("a tensor may not be empty, but this is " +
                                   spec.str());
  TensorSpec least = spec;
  llvm::replace(least.shape, TensorSpec::kDynamic, int64_t{1});
  return least.computeByteSize().takeError();
}

inline llvm::Error checkIndices(mlir::ValueRange values, size_t count) {
  if (values.size() == count &&
      llvm::all_of(values.getTypes(), llvm::IsaPred<mlir::IndexType>))
    return llvm::Error::success();
  return llvm::createStringError(llvm::formatv(
      "the number of indices must be {0}, but the values are ({1})", count,
      llvm::interleaved(values.getTypes())));
}

/// Fails unless `values`, which are the `role` of `callee`, have `types`.
inline llvm::Error checkTypes(mlir::func::FuncOp callee, llvm::StringRef role,
                              mlir::TypeRange values, mlir::TypeRange types) {
  if (llvm::equal(values, types))
    return llvm::Error::success();
  return llvm::createStringError(llvm::formatv(
      "the {0} of '{1}' must be ({2}), not ({3})", role, callee.getName(),
      llvm::interleaved(types), llvm::interleaved(values)));
}

inline mlir::Type getConditionType(mlir::MLIRContext *context) {
  return mlir::RankedTensorType::get({}, mlir::IntegerType::get(context, 1));
}

inline llvm::Error checkCondition(mlir::Type type) {
  if (type == getConditionType(type.getContext()))
    return llvm::Error::success();
  return llvm::createStringError(
      llvm::formatv("a condition must be a tensor<i1>, not {0}", type));
}

} // namespace topos::recording

#endif // TOPOS_LIB_RECORDER_CHECKS_H
