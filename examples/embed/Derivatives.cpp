//===- Derivatives.cpp - The rules of the geo dialect ---------------------===//

#include "Geo.h"

#include "topos/Autodiff/Elementwise.h"

#include <utility>

using namespace geo;
using namespace mlir;
using topos::LinearRule;
using topos::ReverseSweep;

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

struct GeoFormulas : topos::ElementwiseFormulas<> {
  static std::pair<Term, Term> getCoordinates(Term point) {
    topos::Sweep &sweep = point.getSweep();
    auto op = sweep.create<CoordinatesOp>(Value(point));
    return {{sweep, op.getX()}, {sweep, op.getY()}};
  }

  static Partials partials(AddOp) { return ofAdd(); }

  static Partials partials(LengthOp) {
    auto reverse = [](Term g, X point, Y length) {
      auto [x, y] = getCoordinates(point);
      return g.create<PointOp>(g * (x / length), g * (y / length));
    };
    auto forward = [](Term t, X point, Y length) {
      auto [x, y] = getCoordinates(point);
      auto [tx, ty] = getCoordinates(t);
      return tx * (x / length) + ty * (y / length);
    };
    return {byMode(reverse, forward)};
  }
};

struct PointRule : LinearRule<PointRule, PointOp> {
  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    auto g = sweep.create<CoordinatesOp>(sweep.getCotangent(op));
    sweep.contribute(op.getX(), g.getX());
    sweep.contribute(op.getY(), g.getY());
    return success();
  }
};

struct CoordinatesRule : LinearRule<CoordinatesRule, CoordinatesOp> {
  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    Value gx = sweep.getCotangentOrZero(op.getX());
    Value gy = sweep.getCotangentOrZero(op.getY());
    sweep.contribute(op.getPoint(), sweep.create<PointOp>(gx, gy));
    return success();
  }
};

} // namespace

void geo::registerDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, GeoDialect *) {
    context->loadDialect<arith::ArithDialect>(); // The rules build its ops.
    PointType::attachInterface<PointModel>(*context);
    topos::attachFormulas<GeoFormulas, AddOp, LengthOp>(*context);
    topos::attachRules<PointRule, CoordinatesRule>(*context);
  });
}
