//===- Division.cpp - Division that rounds down, as NumPy's ---------------===//

#include "topos/Dialect/Ops.h"
#include "topos/Tape/Recorder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace topos;

namespace {
/// Builds ops on tensors of one `type`.
struct Divider {
  template <typename Op, typename... Operands>
  Value create(Operands... operands) {
    return Op::create(builder, operands...);
  }

  Value constant(double number) {
    Type element = type.getElementType();
    Attribute entry =
        isa<FloatType>(element)
            ? Attribute(FloatAttr::get(element, number))
            : IntegerAttr::get(element, static_cast<int64_t>(number));
    RankedTensorType own =
        sizes.empty() ? type : type.clone(ArrayRef<int64_t>());
    Value leaf =
        create<LeafOp>(ElementsAttr(DenseElementsAttr::get(own, entry)));
    return sizes.empty() ? leaf
                         : create<BroadcastOp>(leaf, type.getShape(), sizes);
  }

  Value compare(Value x, Predicate predicate, double number) {
    return create<CompareOp>(predicate, x, constant(number));
  }

  Value divideIntegers(Value a, Value b, bool isUnsigned);
  Value divideFloats(Value a, Value b);

  ImplicitLocOpBuilder &builder;
  RankedTensorType type;
  /// Its dynamic extents.
  ValueRange sizes;
  bool wantsRemainder;
};
} // namespace

Value Divider::divideIntegers(Value a, Value b, bool isUnsigned) {
  // Dividing by 0 or -1 may trap, and multiplying by them gives the quotient.
  Value mayTrap = compare(b, Predicate::Eq, 0);
  if (!isUnsigned)
    mayTrap = create<arith::OrIOp>(mayTrap, compare(b, Predicate::Eq, -1));
  Value divisor = create<WhereOp>(mayTrap, constant(1), b);
  Value quotient = isUnsigned ? create<arith::DivUIOp>(a, divisor)
                              : create<arith::FloorDivSIOp>(a, divisor);
  if (wantsRemainder)
    return create<SubOp>(a, create<MulOp>(quotient, divisor));
  return create<WhereOp>(mayTrap, create<MulOp>(a, b), quotient);
}

/// Starts from the exact remainder: a - floor(a / b) * b can lose every digit.
Value Divider::divideFloats(Value a, Value b) {
  Value zero = constant(0);
  Value rest = create<arith::RemFOp>(a, b);
  Value isNegative = compare(b, Predicate::Lt, 0);
  Value signsDiffer =
      create<arith::XOrIOp>(compare(rest, Predicate::Lt, 0), isNegative);
  Value overshoots =
      create<arith::AndIOp>(compare(rest, Predicate::Ne, 0), signsDiffer);
  if (wantsRemainder) {
    // These sums give a zero the sign of b, and unlike copysign keep its slope.
    Value below = create<NegOp>(create<SubOp>(zero, rest));
    Value kept = create<WhereOp>(isNegative, below, create<AddOp>(rest, zero));
    return create<WhereOp>(overshoots, create<AddOp>(rest, b), kept);
  }

  auto count = [&](Value mask) {
    return create<ConvertOp>(mask, type.getElementType());
  };
  // This division can land just beside the whole number that it stands for.
  Value near = create<DivOp>(create<SubOp>(a, rest), b);
  near = create<SubOp>(near, count(overshoots));
  Value whole = create<math::FloorOp>(near);
  Value isShort = compare(create<SubOp>(near, whole), Predicate::Gt, 0.5);
  whole = create<AddOp>(whole, count(isShort));
  Value ratio = create<DivOp>(a, b);
  whole = create<WhereOp>(compare(near, Predicate::Eq, 0),
                          create<math::CopySignOp>(zero, ratio), whole);
  return create<DetachOp>(
      create<WhereOp>(compare(b, Predicate::Eq, 0), ratio, whole));
}

llvm::Expected<Value> Recorder::recordDivision(ValueRange operands,
                                               bool wantsRemainder,
                                               Location location) {
  RankedTensorType type;
  if (operands.size() == 2 && llvm::all_equal(operands.getTypes()))
    type = dyn_cast<RankedTensorType>(operands[0].getType());
  Type element = type ? type.getElementType() : Type();
  if (!element || !element.isIntOrFloat() || element.isInteger(1))
    return llvm::createStringError(llvm::formatv(
        "a division takes two tensors of one type of numbers, not ({0})",
        llvm::interleaved(operands.getTypes())));

  ImplicitLocOpBuilder builder(location, getBuilder());
  // The ops of arithmetic take signless integers of at least 32 bits, and
  // 16-bit floats would be rounded at each step.
  bool isLong = element.getIntOrFloatBitWidth() == 64;
  Type wide = isLong ? builder.getF64Type() : builder.getF32Type();
  if (element.isInteger())
    wide = builder.getIntegerType(isLong ? 64 : 32);
  auto convert = [&](Value x, Type to) -> Value {
    return getElementTypeOrSelf(x) == to ? x
                                         : ConvertOp::create(builder, x, to);
  };
  Value a = convert(operands[0], wide);
  Value b = convert(operands[1], wide);
  SmallVector<Value> sizes =
      tensor::createDynamicDimValues(builder, location, a);
  Divider divider{builder, type.clone(wide), sizes, wantsRemainder};
  return convert(element.isInteger()
                     ? divider.divideIntegers(a, b, element.isUnsignedInteger())
                     : divider.divideFloats(a, b),
                 element);
}
