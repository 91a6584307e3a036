//===- Derivatives.cpp - The rules of the geo dialect ---------------------===//

#include "Geo.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Sweeps.h"

#include <utility>

using namespace geo;
using namespace mlir;
using topos::ForwardSweep;
using topos::ReverseSweep;

template <typename Op, typename... Operands>
static Op create(topos::Sweep &sweep, Operands... operands) {
  return Op::create(sweep.getBuilder(), sweep.getLoc(), operands...);
}

/// The coordinates of `point` divided by its `length`.
static std::pair<Value, Value> getDirection(topos::Sweep &sweep, Value point,
                                            Value length) {
  auto p = create<CoordinatesOp>(sweep, point);
  return {create<arith::DivFOp>(sweep, p.getX(), length),
          create<arith::DivFOp>(sweep, p.getY(), length)};
}

namespace {

/// The derivative of a point is a point.
struct PointModel
    : topos::DifferentiableTypeInterface::ExternalModel<PointModel, PointType> {
  Value createZero(Type, OpBuilder &builder, Location loc, Value) const {
    Value zero =
        arith::ConstantOp::create(builder, loc, builder.getF32FloatAttr(0));
    return PointOp::create(builder, loc, zero, zero);
  }
  Value createAdd(Type, OpBuilder &builder, Location loc, Value lhs,
                  Value rhs) const {
    return AddOp::create(builder, loc, lhs, rhs);
  }
};

template <typename Model, typename Op>
using Rule = topos::DifferentiableOpInterface::ExternalModel<Model, Op>;

/// The forward rule of a linear op is the op itself, on the tangents.
template <typename Model, typename Op>
struct LinearRule : Rule<Model, Op> {
  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    SmallVector<Value> tangents;
    for (Value operand : op->getOperands())
      tangents.push_back(sweep.getTangentOrZero(operand));
    Operation *linear = create<Op>(sweep, tangents);
    for (OpResult result : op->getResults())
      sweep.setTangent(result, linear->getResult(result.getResultNumber()));
    return success();
  }
};

struct PointRule : LinearRule<PointRule, PointOp> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    auto point = cast<PointOp>(op);
    auto g = create<CoordinatesOp>(sweep, sweep.getCotangent(point));
    sweep.contribute(point.getX(), g.getX());
    sweep.contribute(point.getY(), g.getY());
    return success();
  }
};

struct CoordinatesRule : LinearRule<CoordinatesRule, CoordinatesOp> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    auto coordinates = cast<CoordinatesOp>(op);
    Value gx = sweep.getCotangentOrZero(coordinates.getX());
    Value gy = sweep.getCotangentOrZero(coordinates.getY());
    sweep.contribute(coordinates.getPoint(), create<PointOp>(sweep, gx, gy));
    return success();
  }
};

struct AddRule : LinearRule<AddRule, AddOp> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    for (Value operand : op->getOperands())
      sweep.contribute(operand, sweep.getCotangent(op->getResult(0)));
    return success();
  }
};

struct LengthRule : Rule<LengthRule, LengthOp> {
  void getReads(Operation *op, const topos::Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.append({op->getOperand(0), op->getResult(0)});
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    auto length = cast<LengthOp>(op);
    auto [x, y] =
        getDirection(sweep, sweep.read(length.getPoint()), sweep.read(length));
    Value g = sweep.getCotangent(length);
    Value gx = create<arith::MulFOp>(sweep, g, x);
    Value gy = create<arith::MulFOp>(sweep, g, y);
    sweep.contribute(length.getPoint(), create<PointOp>(sweep, gx, gy));
    return success();
  }

  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    auto length = cast<LengthOp>(op);
    auto [x, y] = getDirection(sweep, length.getPoint(), length);
    auto t = create<CoordinatesOp>(sweep, sweep.getTangent(length.getPoint()));
    Value alongX = create<arith::MulFOp>(sweep, t.getX(), x);
    Value alongY = create<arith::MulFOp>(sweep, t.getY(), y);
    sweep.setTangent(length, create<arith::AddFOp>(sweep, alongX, alongY));
    return success();
  }
};

} // namespace

void geo::registerDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, GeoDialect *) {
    context->loadDialect<arith::ArithDialect>(); // The rules build its ops.
    PointType::attachInterface<PointModel>(*context);
    AddOp::attachInterface<AddRule>(*context);
    CoordinatesOp::attachInterface<CoordinatesRule>(*context);
    LengthOp::attachInterface<LengthRule>(*context);
    PointOp::attachInterface<PointRule>(*context);
  });
}
