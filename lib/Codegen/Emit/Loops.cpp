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

Index Index::operator*(const Size &factor) const {
  if (factor == 0)
    return {};
  Index product = *this;
  product.constant *= factor;
  for (auto &term : product.terms)
    term.second *= factor;
  return product;
}

/// The position of `value` in `list`, which gains it if need be.
static unsigned findOrAppend(Values &list, Value value) {
  unsigned position = llvm::find(list, value) - list.begin();
  if (position == list.size())
    list.push_back(value);
  return position;
}

static AffineExpr getExpr(const Size &size, MLIRContext *context,
                          MapOperands &operands) {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (const Size::Term &term : size.getSymbolicTerms()) {
    AffineExpr product = getAffineConstantExpr(1, context);
    for (Value symbol : term.symbols)
      product = product * getAffineSymbolExpr(
                              findOrAppend(operands.symbols, symbol), context);
    sum = sum + product * term.factor;
  }
  return sum + size.getConstantTerm();
}

static Value apply(ImplicitLocOpBuilder &builder, AffineExpr expr,
                   const MapOperands &operands) {
  return affine::AffineApplyOp::create(
      builder, operands.getMap(builder.getContext(), expr), operands.getAll());
}

AffineExpr Index::getExpr(MLIRContext *context, MapOperands &operands) const {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (const auto &[value, factor] : terms)
    sum = sum + getAffineDimExpr(findOrAppend(operands.dims, value), context) *
                    ::getExpr(factor, context, operands);
  return sum + ::getExpr(constant, context, operands);
}

Value Index::materialize(ImplicitLocOpBuilder &builder) const {
  if (terms.empty() && constant.isStatic())
    return arith::ConstantIndexOp::create(builder, constant.getStatic());
  if (terms.size() == 1 && terms[0].second == 1 && constant == 0)
    return terms[0].first;
  MapOperands operands;
  return apply(builder, getExpr(builder.getContext(), operands), operands);
}

Index Index::floorDiv(ImplicitLocOpBuilder &builder,
                      const Size &divisor) const {
  if (divisor == 1)
    return *this;
  if (terms.empty() && constant.isStatic() && divisor.isStatic())
    return llvm::divideFloorSigned(constant.getStatic(), divisor.getStatic());
  MapOperands operands;
  AffineExpr dividend = getExpr(builder.getContext(), operands);
  AffineExpr quotient =
      dividend.floorDiv(::getExpr(divisor, builder.getContext(), operands));
  return {apply(builder, quotient, operands)};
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
  auto getMap = [&](ArrayRef<Index> bounds, MapOperands &operands) {
    SmallVector<AffineExpr> exprs;
    for (const Index &bound : bounds)
      exprs.push_back(bound.getExpr(context, operands));
    return operands.getMap(context, exprs);
  };
  MapOperands lowerOperands, upperOperands;
  AffineMap lowerMap = getMap(lowers, lowerOperands);
  AffineMap upperMap = getMap(uppers, upperOperands);
  auto loop = affine::AffineForOp::create(
      builder, lowerOperands.getAll(), lowerMap, upperOperands.getAll(),
      upperMap, tile, carried, [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  affine::AffineYieldOp::create(builder,
                                body(span.begin + Index(loop.getInductionVar()),
                                     tile, loop.getRegionIterArgs()));
  return loop.getResults();
}

static Index roundDown(ImplicitLocOpBuilder &builder, const Index &position,
                       int64_t step) {
  return position.floorDiv(builder, step) * step;
}

/// The offset into `span` at which the whole tiles of its dynamic loop end.
static Index findEndOfTiles(ImplicitLocOpBuilder &builder, const Span &span,
                            int64_t tile) {
  return roundDown(builder, span.extent, tile) - span.begin;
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
  // Only the last span can have a remainder. A loop for that runs once there,
  // and never elsewhere.
  if (!span.extent.isStatic()) {
    Index end = findEndOfTiles(builder, span, tile);
    Values values =
        emitLoop(builder, span, Index(), {span.size, end}, tile, carried, body);
    Index rest = Index(span.extent) - span.begin - end, from = end;
    for (auto size = static_cast<int64_t>(llvm::bit_floor<uint64_t>(tile - 1));
         size != 0; size /= 2) {
      Index to = end + roundDown(builder, rest, size);
      values =
          emitLoop(builder, span, from, {span.size, to}, size, values, body);
      from = to;
    }
    return values;
  }

  int64_t size = span.size.getStatic(), extent = span.extent.getStatic();
  Values values = carried;
  if (extent % size == 0) {
    int64_t full = size - (size % tile);
    if (full == tile)
      values = body(span.begin, tile, values);
    else if (full != 0)
      values =
          emitLoop(builder, span, Index(), Index(full), tile, values, body);
    if (full != size)
      values = body(span.begin + full, size - full, values);
    return values;
  }

  assert(size % tile == 0 && "a tile would straddle two spans");
  int64_t remainder = extent % tile;
  Index fullEnd = Index(extent - remainder) - span.begin;
  values =
      emitLoop(builder, span, Index(), {size, fullEnd}, tile, values, body);
  if (remainder != 0)
    values = emitLoop(builder, span, fullEnd, {size, fullEnd + remainder},
                      remainder, values, body);
  return values;
}

Values kernel::forEachRun(ImplicitLocOpBuilder &builder, const Span &span,
                          int64_t tile, int64_t width, ValueRange carried,
                          RunBuilder body) {
  if (span.extent.isStatic())
    return forEachTile(builder, span, tile, carried, body);
  auto emitMasked = [&](const Index &begin, int64_t, ValueRange values) {
    Value rest = (Index(span.extent) - begin).materialize(builder);
    return body(begin, {width, rest}, values);
  };
  Index end = findEndOfTiles(builder, span, tile);
  Values values =
      emitLoop(builder, span, Index(), {span.size, end}, tile, carried, body);
  return emitLoop(builder, span, end,
                  {span.size, Index(span.extent) - span.begin}, width, values,
                  emitMasked);
}

void kernel::forEachRun(ImplicitLocOpBuilder &builder, const Span &span,
                        int64_t tile, int64_t width,
                        function_ref<void(const Index &, Count)> body) {
  forEachRun(builder, span, tile, width, {},
             [&](const Index &begin, Count count, ValueRange) {
               body(begin, count);
               return Values();
             });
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
  if (span.size.isStatic() && size >= span.size.getStatic())
    return body(span);
  if (span.to)
    return forEachTile(builder, span, size, [&](const Index &begin, int64_t) {
      body({begin, 1, 1});
    });
  // Peeling a last part of several tiles would repeat the code of a full tile.
  if (span.extent.isStatic() && (size == tile || span.extent.divide(size)))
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

void kernel::forEachVector(ImplicitLocOpBuilder &builder, Count count,
                           int64_t width,
                           function_ref<void(const Index &, Count)> body) {
  if (count.rest)
    return body(0, count);
  int64_t full = count.most / width;
  if (full != 0)
    forEachTile(builder, Span::whole(full), 1,
                [&](const Index &vector, int64_t) { body(vector, width); });
  if (int64_t rest = count.most % width)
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

static Size countPieces(ImplicitLocOpBuilder &builder, const Size &extent,
                        int64_t size) {
  if (extent.isStatic())
    return llvm::divideCeilSigned(extent.getStatic(), size);
  Index pieces = Index(extent + size - 1).floorDiv(builder, size);
  return Size({1, {pieces.materialize(builder)}});
}

Size kernel::countPieces(ImplicitLocOpBuilder &builder, const Grid &grid,
                         ArrayRef<Span> spans) {
  Size pieces = 1;
  for (unsigned loop : grid.getCutLoops())
    pieces *= ::countPieces(builder, spans[loop].extent, grid.getSize(loop));
  return pieces;
}

void kernel::selectPiece(ImplicitLocOpBuilder &builder, const Grid &grid,
                         const Index &number, MutableArrayRef<Span> spans) {
  ArrayRef<unsigned> loops = grid.getCutLoops();
  Sizes periods(loops.size(), 1);
  for (size_t at = loops.size(); at-- > 1;)
    periods[at - 1] =
        periods[at] * ::countPieces(builder, spans[loops[at]].extent,
                                    grid.getSize(loops[at]));
  Index rest = number;
  for (auto [loop, period] : llvm::zip_equal(loops, periods)) {
    Index piece = rest.floorDiv(builder, period);
    rest = rest - piece * period;
    spans[loop].size = grid.getSize(loop);
    spans[loop].begin = piece * spans[loop].size;
  }
}
