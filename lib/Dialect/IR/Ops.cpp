//===- Ops.cpp - The generated op classes and their syntax ----------------===//

#include "topos/Dialect/Ops.h"

#include "Dialect/IR/ShapeRule.h"

#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

/// shared-type ::= type | `(` type-list `)` `->` type
template <typename... Types>
static ParseResult parseSharedType(OpAsmParser &parser, Type &result,
                                   Types &...operands) {
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseType(result))
    return failure();
  auto signature = dyn_cast<FunctionType>(result);
  if (!signature) {
    ((operands = result), ...);
    return success();
  }
  if (signature.getNumInputs() != sizeof...(operands) ||
      signature.getNumResults() != 1)
    return parser.emitError(location)
           << "expected a type per operand and one result type";
  unsigned position = 0;
  ((operands = signature.getInput(position++)), ...);
  result = signature.getResult(0);
  return success();
}

template <typename... Types>
static void printSharedType(OpAsmPrinter &printer, Operation *op, Type result,
                            Types... operands) {
  if (((operands == result) && ...))
    printer << result;
  else
    printer.printFunctionalType(op);
}

static ParseResult parseTypedResult(OpAsmParser &parser, Type &resultType,
                                    TypeAttr &elementType) {
  if (parser.parseType(resultType))
    return failure();
  elementType = TypeAttr::get(getElementTypeOrSelf(resultType));
  return success();
}

static void printTypedResult(OpAsmPrinter &printer, Operation *,
                             Type resultType, TypeAttr) {
  printer << resultType;
}

#include "topos/Dialect/Enums.cpp.inc"

#define GET_OP_CLASSES
#include "topos/Dialect/Ops.cpp.inc"

void ToposDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "topos/Dialect/Ops.cpp.inc"
      >();
}
