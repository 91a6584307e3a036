//===- Shapes.cpp - The shapes of topos ops as they run -------------------===//

#include "Interpreter/Topos/Shapes.h"

#include "Dialect/IR/ShapeFormulas.h"
#include "topos/Dialect/Ops.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

int64_t interpreter::getVocab(Value selection, const Datum &datum) {
  int64_t vocab = cast<SelectionType>(selection.getType()).getVocab();
  return ShapedType::isStatic(vocab) ? vocab : datum.getInteger();
}

/// Sums and products wrap around.
static int64_t evaluate(AffineExpr formula, Operation *op, ArrayRef<Datum> x) {
  if (auto constant = dyn_cast<AffineConstantExpr>(formula))
    return constant.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(formula)) {
    auto [position, axis] = ShapeFormulas::getOperandAndAxis(symbol);
    Value operand = op->getOperand(position);
    if (isa<SelectionType>(operand.getType()) && axis == 1)
      return getVocab(operand, x[position]);
    return x[position].isArray() ? x[position].getShape()[axis]
                                 : x[position].getInteger();
  }
  auto binary = cast<AffineBinaryOpExpr>(formula);
  int64_t lhs = evaluate(binary.getLHS(), op, x);
  int64_t rhs = evaluate(binary.getRHS(), op, x);
  if (formula.getKind() == AffineExprKind::FloorDiv)
    return llvm::divideFloorSigned(lhs, rhs);
  return formula.getKind() == AffineExprKind::Add ? advance(lhs, 1, rhs)
                                                  : advance(0, lhs, rhs);
}

static Error check(const ShapeFormulas::Requirement &requirement, Operation *op,
                   ArrayRef<Datum> x) {
  int64_t lhs = evaluate(requirement.lhs, op, x);
  int64_t rhs = evaluate(requirement.rhs, op, x);
  if (requirement.isEquality ? lhs == rhs : lhs <= rhs)
    return Error::success();
  auto findOrigin = [&](AffineExpr side) {
    std::optional<Extent> extent = ShapeFormulas::findExtent(op, side);
    return extent ? extent->trace() : Extent{};
  };
  std::string message = requirement.getMessage(findOrigin(requirement.lhs),
                                               findOrigin(requirement.rhs));
  if (StringRef head = message; head.consume_back(kRightSide))
    message = head.str() + llvm::itostr(rhs);
  if (size_t blank = message.find("{}"); blank != std::string::npos)
    message.replace(blank, 2, llvm::itostr(lhs));
  return failCheck(op, message);
}

static Error checkVolume(Operation *op, const Array &input,
                         ArrayRef<int64_t> shape) {
  int64_t volume = 1;
  if (llvm::is_contained(shape, 0))
    volume = 0;
  for (int64_t extent : shape)
    if (llvm::MulOverflow(volume, extent, volume))
      return failCheck(op, "has a volume that overflows");
  if (volume != input.getNumElements())
    return failCheck(op, "cannot reshape " + Twine(input.getNumElements()) +
                             " elements to " + Twine(volume));
  return Error::success();
}

Expected<SmallVector<Index, 1>>
interpreter::findResultShapes(Operation *op, ArrayRef<Datum> x) {
  SmallVector<Index, 1> shapes;
  if (hasStaticTypes(op)) {
    for (Type type : op->getResultTypes())
      if (auto selection = dyn_cast<SelectionType>(type))
        shapes.push_back({selection.getCount(), selection.getVocab()});
      else
        shapes.emplace_back(cast<ShapedType>(type).getShape());
    return shapes;
  }
  FailureOr<ShapeFormulas> formulas = ShapeFormulas::of(op);
  if (failed(formulas))
    return refuse(op, "needs known ranks to be run");
  for (const ShapeFormulas::Requirement &requirement : formulas->requirements)
    if (Error error = check(requirement, op, x))
      return error;
  for (ArrayRef<AffineExpr> extents : formulas->results)
    shapes.push_back(llvm::map_to_vector<6>(
        extents, [&](AffineExpr extent) { return evaluate(extent, op, x); }));
  if (isa<ReshapeOp>(op))
    if (Error error = checkVolume(op, x[0].getArray(), shapes.front()))
      return error;
  return shapes;
}
