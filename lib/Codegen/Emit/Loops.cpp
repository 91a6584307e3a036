//===- Loops.cpp - Affine loops over pieces of a loop space ---------------===//

#include "Codegen/Emit/Loops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

Index Index::operator+(const Index &other) const {
  Index sum = *this;
  sum.constant += other.constant;
  for (const auto &term : other.terms) {
    auto *same = llvm::find_if(sum.terms, [&](const auto &known) {
      return known.first == term.first;
    });
    if (same == sum.terms.end())
      sum.terms.push_back(term);
    else if ((same->second += term.second) == 0)
      sum.terms.erase(same);
  }
  return sum;
}

Index Index::operator*(int64_t factor) const {
  if (factor == 0)
    return {};
  Index product = *this;
  product.constant *= factor;
  for (auto &term : product.terms)
    term.second *= factor;
  return product;
}

AffineExpr Index::getExpr(MLIRContext *context, Values &operands) const {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (auto [value, factor] : terms) {
    size_t position = llvm::find(operands, value) - operands.begin();
    if (position == operands.size())
      operands.push_back(value);
    sum = sum + getAffineDimExpr(position, context) * factor;
  }
  return sum + constant;
}

Value Index::materialize(ImplicitLocOpBuilder &builder) const {
  if (terms.empty())
    return arith::ConstantIndexOp::create(builder, constant);
  if (terms.size() == 1 && terms[0].second == 1 && constant == 0)
    return terms[0].first;
  Values operands;
  AffineExpr expr = getExpr(builder.getContext(), operands);
  return affine::AffineApplyOp::create(
      builder, AffineMap::get(operands.size(), 0, expr), operands);
}

Index Index::floorDiv(ImplicitLocOpBuilder &builder, int64_t divisor) const {
  if (terms.empty())
    return llvm::divideFloorSigned(constant, divisor);
  if (divisor == 1)
    return *this;
  Values operands;
  AffineExpr quotient =
      getExpr(builder.getContext(), operands).floorDiv(divisor);
  return {affine::AffineApplyOp::create(
      builder, AffineMap::get(operands.size(), 0, quotient), operands)};
}

Index kernel::evaluate(const Access &access, const Point &point) {
  Index position = access.start;
  for (auto [stride, index] : llvm::zip_equal(access.strides, point))
    position = position + index * stride;
  return position;
}

Index kernel::flatten(ArrayRef<unsigned> loops, ArrayRef<Span> spans,
                      const Point &point) {
  Index number;
  for (unsigned loop : loops)
    number = number * spans[loop].size + (point[loop] - spans[loop].begin);
  return number;
}

/// Emits a loop over tiles at offsets into `span`, from the greatest of
/// `lowers` up to the least of `uppers`.
static Values emitLoop(ImplicitLocOpBuilder &builder, const Span &span,
                       ArrayRef<Index> lowers, ArrayRef<Index> uppers,
                       int64_t tile, ValueRange carried, TileBuilder body) {
  MLIRContext *context = builder.getContext();
  auto getMap = [&](ArrayRef<Index> bounds, Values &operands) {
    SmallVector<AffineExpr> exprs;
    for (const Index &bound : bounds)
      exprs.push_back(bound.getExpr(context, operands));
    return AffineMap::get(operands.size(), 0, exprs, context);
  };
  Values lowerOperands, upperOperands;
  AffineMap lowerMap = getMap(lowers, lowerOperands);
  AffineMap upperMap = getMap(uppers, upperOperands);
  auto loop = affine::AffineForOp::create(
      builder, lowerOperands, lowerMap, upperOperands, upperMap, tile, carried,
      [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  affine::AffineYieldOp::create(builder,
                                body(span.begin + Index(loop.getInductionVar()),
                                     tile, loop.getRegionIterArgs()));
  return loop.getResults();
}

Values kernel::forEachTile(ImplicitLocOpBuilder &builder, const Span &span,
                           int64_t tile, ValueRange carried, TileBuilder body) {
  if (span.to) {
    assert(tile == 1 && "a tile would straddle the end of a range");
    return emitLoop(builder, span, {0, Index(span.from) - span.begin},
                    {span.size, Index(span.extent) - span.begin,
                     Index(span.to) - span.begin},
                    tile, carried, body);
  }
  Values values = carried;
  if (span.extent % span.size == 0) {
    int64_t full = span.size - (span.size % tile);
    if (full == tile)
      values = body(span.begin, tile, values);
    else if (full != 0)
      values =
          emitLoop(builder, span, Index(), Index(full), tile, values, body);
    if (full != span.size)
      values = body(span.begin + full, span.size - full, values);
    return values;
  }

  // The last span is shorter, and only it can have a remainder. The loop for
  // that runs once there, and never elsewhere.
  assert(span.size % tile == 0 && "a tile would straddle two spans");
  int64_t remainder = span.extent % tile;
  Index fullEnd = Index(span.extent - remainder) - span.begin;
  values = emitLoop(builder, span, Index(), {span.size, fullEnd}, tile, values,
                    body);
  if (remainder != 0)
    values = emitLoop(builder, span, fullEnd, {span.size, fullEnd + remainder},
                      remainder, values, body);
  return values;
}

void kernel::forEachTile(ImplicitLocOpBuilder &builder, const Span &span,
                         int64_t tile,
                         function_ref<void(const Index &, int64_t)> body) {
  forEachTile(builder, span, tile, {},
              [&](const Index &begin, int64_t count, ValueRange) {
                body(begin, count);
                return Values();
              });
}

void kernel::forEachSpan(ImplicitLocOpBuilder &builder, const Span &span,
                         int64_t size, int64_t tile,
                         function_ref<void(const Span &)> body) {
  if (size >= span.size)
    return body(span);
  if (span.to)
    return forEachTile(builder, span, size, [&](const Index &begin, int64_t) {
      body({begin, 1, 1});
    });
  // Peeling a last part of several tiles would repeat the code of a full tile.
  if (size == tile || span.extent % size == 0)
    return forEachTile(builder, span, size,
                       [&](const Index &begin, int64_t count) {
                         body({begin, count, count});
                       });
  emitLoop(builder, span, Index(), {span.size, Index(span.extent) - span.begin},
           size, {}, [&](const Index &begin, int64_t, ValueRange) {
             body({begin, size, span.extent});
             return Values();
           });
}

void kernel::forEachVector(ImplicitLocOpBuilder &builder, int64_t count,
                           int64_t width,
                           function_ref<void(const Index &, int64_t)> body) {
  int64_t full = count / width;
  if (full != 0)
    forEachTile(builder, Span::whole(full), 1,
                [&](const Index &vector, int64_t) { body(vector, width); });
  if (int64_t rest = count % width)
    body(full, rest);
}

Values kernel::forEachPoint(ImplicitLocOpBuilder &builder,
                            ArrayRef<unsigned> loops, ArrayRef<Span> spans,
                            Point &point, ValueRange carried,
                            PointBuilder body) {
  if (loops.empty())
    return body(carried);
  return forEachTile(builder, spans[loops.front()], 1, carried,
                     [&](const Index &index, int64_t, ValueRange values) {
                       point[loops.front()] = index;
                       return forEachPoint(builder, loops.drop_front(), spans,
                                           point, values, body);
                     });
}

void kernel::forEachPoint(ImplicitLocOpBuilder &builder,
                          ArrayRef<unsigned> loops, ArrayRef<Span> spans,
                          Point &point, function_ref<void()> body) {
  forEachPoint(builder, loops, spans, point, {}, [&](ValueRange) {
    body();
    return Values();
  });
}

void kernel::selectPiece(ImplicitLocOpBuilder &builder, const Grid &grid,
                         const Index &number, MutableArrayRef<Span> spans) {
  Index rest = number;
  int64_t period = grid.getNumPieces();
  for (unsigned loop : grid.getCutLoops()) {
    period /= grid.getNumPieces(loop);
    Index piece = rest.floorDiv(builder, period);
    rest = rest - piece * period;
    spans[loop].size = grid.getSize(loop);
    spans[loop].begin = piece * spans[loop].size;
  }
}
