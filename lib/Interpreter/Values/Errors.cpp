//===- Errors.cpp - The interpreter's run-time errors ---------------------===//

#include "Interpreter/Values/Errors.h"

#include "topos/Interpreter/Interpreter.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/FormatVariadic.h"

#include <string>

using namespace mlir;
using namespace topos;
using llvm::Error;

char Refusal::ID;

static std::string describe(Operation *op, StringRef name,
                            const Twine &message) {
  std::string position;
  if (auto source = op->getLoc()->findInstanceOf<FileLineColLoc>())
    position = llvm::formatv("{0}:{1}:{2}: ", source.getFilename().getValue(),
                             source.getLine(), source.getColumn());
  return (position + "'" + name + "' op " + message).str();
}

Error interpreter::failAt(Operation *op, const Twine &message) {
  return llvm::createStringError(
      describe(op, op->getName().getStringRef(), message));
}

Error interpreter::failCheck(Operation *op, const Twine &message) {
  return llvm::createStringError(
      describe(op, op->getName().stripDialect(), message));
}

Error interpreter::refuse(Operation *op, const Twine &message) {
  return llvm::make_error<Refusal>(
      describe(op, op->getName().getStringRef(), message),
      llvm::inconvertibleErrorCode());
}

Error interpreter::failOutside(Operation *op, int64_t index, size_t axis) {
  return failAt(op,
                "index " + Twine(index) + " is outside axis " + Twine(axis));
}

Error interpreter::checkNotNegative(Operation *op, StringRef noun,
                                    ArrayRef<int64_t> numbers) {
  for (int64_t number : numbers)
    if (number < 0)
      return failAt(op, noun + " " + Twine(number) + " is negative");
  return Error::success();
}

Error interpreter::checkPositive(Operation *op, StringRef noun,
                                 int64_t number) {
  if (number <= 0)
    return failAt(op, noun + " " + Twine(number) + " is not positive");
  return Error::success();
}

Error interpreter::checkExtent(Operation *op, int64_t extent, size_t axis,
                               int64_t wanted) {
  if (extent != wanted)
    return failAt(op, "extent " + Twine(extent) + " does not fit axis " +
                          Twine(axis));
  return Error::success();
}

Error interpreter::checkShape(Operation *op, ArrayRef<int64_t> shape,
                              ArrayRef<int64_t> wanted) {
  if (shape.size() != wanted.size())
    return failAt(op,
                  "rank " + Twine(shape.size()) + " does not fit the result");
  for (auto [axis, extent] : llvm::enumerate(wanted))
    if (ShapedType::isStatic(extent))
      if (Error error = checkExtent(op, shape[axis], axis, extent))
        return error;
  return Error::success();
}
