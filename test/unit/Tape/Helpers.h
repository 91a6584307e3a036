//===- Helpers.h - What the tape's tests share ------------------*- C++ -*-===//

#ifndef TOPOS_TEST_UNIT_TAPE_HELPERS_H
#define TOPOS_TEST_UNIT_TAPE_HELPERS_H

#include "topos/Tape/Tape.h"

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

namespace topos::test {

using Numbers = std::vector<double>;

/// Ends the test program with the message of an unexpected error.
inline const llvm::ExitOnError must("unexpected error: ");

inline Tensor f64(llvm::ArrayRef<int64_t> shape, const Numbers &values) {
  return must(Tensor::copyOf<double>(shape, values));
}
inline Tensor scalar(double value) { return f64({}, {value}); }
inline Tensor i32(const std::vector<int32_t> &values) {
  return must(Tensor::copyOf<int32_t>(values.size(), values));
}

inline Numbers numbers(const Tensor &tensor) {
  Numbers values;
  for (int64_t i = 0; i < tensor.getNumElements(); ++i)
    values.push_back(tensor.getAsDouble(i));
  return values;
}

inline Numbers valueOf(const TapeValue &value) {
  return numbers(must(must(value.getTape()).value(value)));
}

/// Empty for an empty slot.
inline Numbers slotOf(const TapeValue &value) {
  std::optional<Tensor> slot = must(must(value.getTape()).grad(value));
  return slot ? numbers(*slot) : Numbers();
}

inline size_t countOps(const Tape &tape) {
  return tape.getRecorder().getBlock().getOperations().size();
}

/// Whether `error` is a `TapeError` of that kind whose message holds `text`.
inline ::testing::AssertionResult
isRefusal(llvm::Error error, TapeError::Kind kind, llvm::StringRef text = {}) {
  std::optional<TapeError::Kind> found;
  std::string message = "no error";
  llvm::handleAllErrors(
      std::move(error),
      [&](const TapeError &refusal) {
        found = refusal.getKind();
        message = refusal.message();
      },
      [&](const llvm::ErrorInfoBase &other) { message = other.message(); });
  if (found == kind && llvm::StringRef(message).contains(text))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << message;
}

inline ::testing::AssertionResult isInvalid(llvm::Error error,
                                            llvm::StringRef text) {
  return isRefusal(std::move(error), TapeError::Kind::InvalidArgument, text);
}
inline ::testing::AssertionResult isUnknownNode(llvm::Error error) {
  return isRefusal(std::move(error), TapeError::Kind::UnknownNode);
}
inline ::testing::AssertionResult isDangling(llvm::Error error,
                                             llvm::StringRef text) {
  return isRefusal(std::move(error), TapeError::Kind::DanglingOperand, text);
}

} // namespace topos::test

#endif // TOPOS_TEST_UNIT_TAPE_HELPERS_H
