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

using Sizes = SmallVectorImpl<OpAsmParser::UnresolvedOperand>;

/// size ::= ssa-use | integer
static ParseResult parseSize(OpAsmParser &parser, Sizes &sizes,
                             IntegerAttr &entry) {
  Builder &builder = parser.getBuilder();
  OpAsmParser::UnresolvedOperand size;
  OptionalParseResult isOperand = parser.parseOptionalOperand(size);
  if (!isOperand.has_value())
    return parser.parseAttribute(entry, builder.getI64Type());
  sizes.push_back(size);
  entry = builder.getI64IntegerAttr(ShapedType::kDynamic);
  return *isOperand;
}

/// Prints the number, or else takes the first of `sizes`.
static void printEntry(OpAsmPrinter &printer, OperandRange &sizes,
                       int64_t entry) {
  if (ShapedType::isStatic(entry)) {
    printer << entry;
    return;
  }
  printer << sizes.front();
  sizes = sizes.drop_front();
}

static void printSize(OpAsmPrinter &printer, Operation *, OperandRange sizes,
                      IntegerAttr entry) {
  printEntry(printer, sizes, entry.getInt());
}

/// window ::= size keyword size
static ParseResult parseWindow(OpAsmParser &parser, Sizes &sizes,
                               IntegerAttr &start, StringRef keyword,
                               IntegerAttr &extent) {
  return failure(parseSize(parser, sizes, start) ||
                 parser.parseKeyword(keyword) ||
                 parseSize(parser, sizes, extent));
}

static void printWindow(OpAsmPrinter &printer, Operation *, OperandRange sizes,
                        IntegerAttr start, StringRef keyword,
                        IntegerAttr extent) {
  printEntry(printer, sizes, start.getInt());
  printer << ' ' << keyword << ' ';
  printEntry(printer, sizes, extent.getInt());
}

/// shape ::= `[` (size (`,` size)*)? `]` | attribute-alias
static ParseResult parseShape(OpAsmParser &parser, Sizes &sizes,
                              DenseI64ArrayAttr &shape) {
  if (failed(parser.parseOptionalLSquare()))
    return parser.parseAttribute(shape);
  SmallVector<int64_t> entries;
  auto parseEntry = [&]() -> ParseResult {
    IntegerAttr entry;
    if (parseSize(parser, sizes, entry))
      return failure();
    entries.push_back(entry.getValue().getSExtValue());
    return success();
  };
  if (failed(parser.parseOptionalRSquare()) &&
      (parser.parseCommaSeparatedList(parseEntry) || parser.parseRSquare()))
    return failure();
  shape = parser.getBuilder().getDenseI64ArrayAttr(entries);
  return success();
}

static void printShape(OpAsmPrinter &printer, Operation *, OperandRange sizes,
                       DenseI64ArrayAttr shape) {
  printer << '[';
  llvm::interleaveComma(shape.asArrayRef(), printer, [&](int64_t entry) {
    printEntry(printer, sizes, entry);
  });
  printer << ']';
}

#include "topos/Dialect/Enums.cpp.inc"

#define GET_OP_CLASSES
#include "topos/Dialect/Ops.cpp.inc"

OperandRange topos::getSizeOperands(Operation *op) {
  OperandRange all = op->getOperands();
  if (!op->hasTrait<trait::Sized>())
    return all.take_back(0);
  return all.drop_front(isa<IotaOp>(op) ? 0 : isa<NarrowAtOp>(op) ? 2 : 1);
}

template <typename Op>
static bool bindRule(Operation *op,
                     std::optional<topos::detail::ShapeRule> &rule) {
  if constexpr (!Op::template hasTrait<trait::Request>())
    if (auto typed = dyn_cast<Op>(op))
      rule = topos::detail::ShapeRule::of(typed);
  return rule.has_value();
}

template <typename... Ops>
static std::optional<topos::detail::ShapeRule> findRule(Operation *op) {
  std::optional<topos::detail::ShapeRule> rule;
  (void)(bindRule<Ops>(op, rule) || ...);
  return rule;
}

FailureOr<ShapeFormulas> ShapeFormulas::of(Operation *op) {
  auto rule = findRule<
#define GET_OP_LIST
#include "topos/Dialect/Ops.cpp.inc"
      >(op);
  if (!rule)
    return failure();
  return rule->getFormulas(op->getResultTypes());
}

void ToposDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "topos/Dialect/Ops.cpp.inc"
      >();
}
