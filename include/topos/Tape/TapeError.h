//===- TapeError.h - Why a tape refused a call ------------------*- C++ -*-===//

#ifndef TOPOS_TAPE_TAPEERROR_H
#define TOPOS_TAPE_TAPEERROR_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>
#include <system_error>

namespace topos {

/// A refused call leaves the tape as it was.
class TapeError : public llvm::ErrorInfo<TapeError> {
public:
  enum class Kind : std::uint8_t {
    /// A value or symbol does not belong to this tape.
    UnknownNode,
    /// An op's operand is missing, or is defined after the op.
    DanglingOperand,
    /// A shape, an element type, an axis or the like is wrong.
    InvalidArgument,
  };

  TapeError(Kind kind, const llvm::Twine &text)
      : kind(kind), text(text.str()) {}

  Kind getKind() const { return kind; }

  void log(llvm::raw_ostream &stream) const override { stream << text; }
  std::error_code convertToErrorCode() const override {
    return std::make_error_code(std::errc::invalid_argument);
  }

  static char ID;

private:
  Kind kind;
  std::string text;
};

} // namespace topos

#endif // TOPOS_TAPE_TAPEERROR_H
