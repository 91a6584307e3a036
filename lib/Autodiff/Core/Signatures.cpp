//===- Signatures.cpp - What a function must be to have a derivative ------===//

#include "Autodiff/Core/Signatures.h"

#include "Autodiff/Buffers/Buffers.h"
#include "topos/Autodiff/Interfaces.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace topos;

/// Whether several indices of a buffer of `type` are known to be one entry.
static bool repeatsEntries(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !buffer.isStrided() || buffer.getLayout().isIdentity())
    return false;
  return llvm::any_of(
      llvm::zip_equal(buffer.getShape(), buffer.getStridesAndOffset().first),
      [](auto axis) {
        auto [extent, stride] = axis;
        return stride == 0 && extent != 0 && extent != 1;
      });
}

LogicalResult topos::checkWrt(FunctionOpInterface function,
                              ArrayRef<int64_t> wrt) {
  llvm::SmallBitVector seen(function.getNumArguments());
  for (int64_t position : wrt) {
    auto refuse = [&] {
      return emitError(function.getLoc())
             << "cannot differentiate @" << function.getName()
             << " with respect to argument " << position << ": ";
    };
    if (position < 0 || position >= function.getNumArguments())
      return refuse() << "it has " << function.getNumArguments()
                      << " argument(s)";
    Type type = function.getArgumentTypes()[position];
    if (!getCotangentType(type) && !isFloatingBuffer(type))
      return refuse() << "type " << type << " cannot carry a derivative";
    if (repeatsEntries(type))
      return refuse() << "type " << type << " has a stride of 0";
    if (seen.test(position))
      return refuse() << "it is listed twice";
    seen.set(position);
  }
  return success();
}

LogicalResult topos::checkGradOutput(FunctionOpInterface function,
                                     int64_t output) {
  auto refuse = [&] {
    return emitError(function.getLoc())
           << "cannot take the gradient of result " << output << " of @"
           << function.getName() << ": ";
  };
  if (output < 0 || output >= function.getNumResults())
    return refuse() << "it has " << function.getNumResults() << " result(s)"
                    << (llvm::any_of(function.getArgumentTypes(),
                                     isFloatingBuffer)
                            ? "; a vjp takes seeds for the buffers it writes"
                            : "");
  Type type = function.getResultTypes()[output];
  auto shaped = dyn_cast<ShapedType>(type);
  if (isa<FloatType>(type) ||
      (shaped && isa<FloatType>(shaped.getElementType()) &&
       getResultDerivativeType(type) &&
       llvm::all_of(shaped.getShape(), [](int64_t n) { return n == 1; })))
    return success();
  return refuse() << "it must hold one float, but has type " << type
                  << "; a vjp takes seeds for other results";
}

FailureOr<SmallVector<unsigned>>
topos::getFloatingResults(FunctionOpInterface function) {
  SmallVector<unsigned> floating;
  for (auto [position, type] : llvm::enumerate(function.getResultTypes())) {
    if (getResultDerivativeType(type))
      floating.push_back(position);
    else if (isa<UnrankedMemRefType, UnrankedTensorType>(type) &&
             getCotangentType(getElementTypeOrSelf(type)))
      return emitError(function.getLoc())
             << "cannot differentiate @" << function.getName() << ": result "
             << position << " has the unranked type " << type;
  }
  return floating;
}

Type topos::getResultDerivativeType(Type result) {
  if (!isFloatingBuffer(result))
    return getCotangentType(result);
  return MemRefType(
      MemRefType::Builder(cast<MemRefType>(result)).setLayout({}));
}
