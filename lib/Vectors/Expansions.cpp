//===- Expansions.cpp - Ops that combine lanes, term by term --------------===//

#include "Vectors/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::vectors;
using vector::CombiningKind;

/// The axes up to `rank` that are not among `axes`.
static Axes getOthers(ArrayRef<int64_t> axes, size_t rank) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(rank), [&](int64_t axis) {
    return !llvm::is_contained(axes, axis);
  });
}

Reduction::Reduction(Operation *op)
    : source(op->getOperand(0)),
      initial(op->getNumOperands() == 2 ? op->getOperand(1) : Value()) {
  size_t rank = getShape(source.getType()).size();
  if (auto partial = dyn_cast<vector::MultiDimReductionOp>(op)) {
    kind = partial.getKind();
    kept = getOthers(partial.getReductionDims(), rank);
  } else {
    kind = cast<vector::ReductionOp>(op).getKind();
  }
  reduced = getOthers(kept, rank);
}

static arith::AtomicRMWKind getArithKind(CombiningKind kind, Type type) {
  using Kind = arith::AtomicRMWKind;
  bool isFloat = getElementTypeOrSelf(type).isFloat();
  // clang-format off
  switch (kind) {
  case CombiningKind::ADD:      return isFloat ? Kind::addf : Kind::addi;
  case CombiningKind::MUL:      return isFloat ? Kind::mulf : Kind::muli;
  case CombiningKind::MINUI:    return Kind::minu;
  case CombiningKind::MINSI:    return Kind::mins;
  case CombiningKind::MINNUMF:  return Kind::minnumf;
  case CombiningKind::MINIMUMF: return Kind::minimumf;
  case CombiningKind::MAXUI:    return Kind::maxu;
  case CombiningKind::MAXSI:    return Kind::maxs;
  case CombiningKind::MAXNUMF:  return Kind::maxnumf;
  case CombiningKind::MAXIMUMF: return Kind::maximumf;
  case CombiningKind::AND:      return Kind::andi;
  case CombiningKind::OR:       return Kind::ori;
  case CombiningKind::XOR:      return Kind::xori;
  }
  // clang-format on
  llvm_unreachable("unknown kind");
}

/// `vector::makeArithReduction` would run a folder.
static Value combine(VectorBuilder &b, CombiningKind kind, Value total,
                     Value term) {
  return arith::getReductionOp(getArithKind(kind, term.getType()), b,
                               b.getLoc(), total, term);
}

/// Replaces the terms outside `mask` by a number that changes no total.
static Value neutralize(VectorBuilder &b, CombiningKind kind, Value terms,
                        Value mask) {
  auto type = cast<VectorType>(terms.getType());
  Type element = type.getElementType();
  TypedAttr neutral = arith::getIdentityValueAttr(
      getArithKind(kind, type), element.isIndex() ? b.getI64Type() : element, b,
      b.getLoc());
  if (element.isIndex())
    neutral = b.getIndexAttr(cast<IntegerAttr>(neutral).getInt());
  else if (element.isFloat() && kind == CombiningKind::ADD)
    neutral = b.getFloatAttr(element, -0.0);
  return arith::SelectOp::create(
      b, mask, terms,
      arith::ConstantOp::create(b, DenseElementsAttr::get(type, neutral)));
}

/// Where each axis goes when `first` are moved in front of `rest`.
static Axes getPlaces(ArrayRef<int64_t> first, ArrayRef<int64_t> rest) {
  return invertPermutationVector(
      llvm::to_vector(llvm::concat<const int64_t>(first, rest)));
}

//===----------------------------------------------------------------------===//
// Each op. `mask` may be null.
//===----------------------------------------------------------------------===//

static Value reduceInOrder(VectorBuilder &b, const Reduction &op) {
  Value terms = b.sort(op.source, getPlaces(op.reduced, op.kept));
  if (op.reduced.empty() && !op.kept.empty())
    return combine(b, op.kind, op.initial, terms);
  ArrayRef<int64_t> extents =
      getShape(terms.getType()).take_front(op.reduced.size());
  SmallVector<int64_t> strides = computeStrides(extents);
  Value total = op.initial;
  for (int64_t number : llvm::seq(llvm::product_of(extents))) {
    Value term =
        vector::ExtractOp::create(b, terms, delinearize(number, strides));
    total = total ? combine(b, op.kind, total, term) : term;
  }
  return total;
}

/// Stays a reduction, whose ties share a derivative equally.
static Value reduceMasked(VectorBuilder &b, Operation *op, Value mask) {
  Reduction reduction(op);
  Value terms = neutralize(b, reduction.kind, reduction.source, mask);
  Operation *copy = b.clone(*op);
  copy->setOperand(0, terms);
  Value total = copy->getResult(0);
  if (reduction.initial || reduction.kind != CombiningKind::ADD)
    return total;
  // A sum of nothing is +0.
  Value hasTerms = b.any(mask);
  return arith::SelectOp::create(
      b, hasTerms, total,
      arith::ConstantOp::create(b, b.getZeroAttr(total.getType())));
}

/// The products have the reduced loops first, so each step of the sum is an
/// outer product.
static Value contract(VectorBuilder &b, vector::ContractionOp op, Value mask) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Axes kept = getAxes(maps[2]), reduced = getOthers(kept, maps[2].getNumDims());
  Axes places = getPlaces(reduced, kept), shape(places.size());
  auto getOwnPlaces = [&](unsigned factor) {
    return llvm::map_to_vector(getAxes(maps[factor]),
                               [&](int64_t loop) { return places[loop]; });
  };
  for (unsigned factor : {0, 1})
    for (auto [place, extent] : llvm::zip_equal(
             getOwnPlaces(factor), getShape(op.getOperand(factor).getType())))
      shape[place] = extent;

  Type element = getElementTypeOrSelf(op.getAccType());
  Value factors[] = {op.getLhs(), op.getRhs()};
  for (auto [number, factor] : llvm::enumerate(factors)) {
    auto type = cast<VectorType>(factor.getType()).clone(element);
    if (type != factor.getType())
      factor = element.isFloat() ? Value(arith::ExtFOp::create(b, type, factor))
                                 : arith::ExtSIOp::create(b, type, factor);
    factor = b.spread(factor, getOwnPlaces(number), shape);
  }
  Value terms = combine(b, CombiningKind::MUL, factors[0], factors[1]);
  if (mask)
    terms = neutralize(b, op.getKind(), terms, b.sort(mask, places));
  return vector::MultiDimReductionOp::create(
      b, op.getKind(), terms, op.getAcc(),
      llvm::to_vector(llvm::seq<int64_t>(reduced.size())));
}

static Value multiplyOut(VectorBuilder &b, vector::OuterProductOp op,
                         Value mask) {
  ArrayRef<int64_t> shape = op.getResultVectorType().getShape();
  Value lhs = b.spread(op.getLhs(), {0}, shape);
  Value rhs = b.spread(op.getRhs(), Axes(shape.size() - 1, 1), shape);
  Value acc = op.getAcc();
  if (!acc)
    return combine(b, CombiningKind::MUL, lhs, rhs);
  // The op promises to round a sum once.
  Value updated =
      op.getKind() == CombiningKind::ADD && getElementTypeOrSelf(acc).isFloat()
          ? vector::FMAOp::create(b, lhs, rhs, acc)
          : combine(b, op.getKind(), acc,
                    combine(b, CombiningKind::MUL, lhs, rhs));
  return mask ? arith::SelectOp::create(b, mask, updated, acc) : updated;
}

/// An inclusive scan starts from its first term, and not the initial value.
static SmallVector<Value> scan(VectorBuilder &b, vector::ScanOp op) {
  auto axis = static_cast<int64_t>(op.getReductionDim());
  Axes places = getPlaces(axis, getOthers(axis, op.getSourceType().getRank()));
  Value terms = b.sort(op.getSource(), places), total;
  Value totals = arith::ConstantOp::create(b, b.getZeroAttr(terms.getType()));
  for (int64_t step : llvm::seq(op.getSourceType().getDimSize(axis))) {
    int64_t last = op.getInclusive() ? step : step - 1;
    Value term = last >= 0 ? vector::ExtractOp::create(b, terms, last)
                           : b.reshape(op.getInitialValue(),
                                       places.size() == 1
                                           ? getElementTypeOrSelf(terms)
                                           : Type(op.getInitialValueType()));
    total = total ? combine(b, op.getKind(), total, term) : term;
    totals = vector::InsertOp::create(b, total, totals, step);
  }
  return {b.unsort(totals, places), b.reshape(total, op.getAccumulatorType())};
}

/// Whether the factors of `op` have, or extend to, the elements of its result.
static bool canExtendFactors(vector::ContractionOp op) {
  Type to = getElementTypeOrSelf(op.getAccType());
  return llvm::all_of(op->getOperands().take_front(2), [&](Value factor) {
    Type from = getElementTypeOrSelf(factor);
    return from == to ||
           (from.isIntOrFloat() && to.isIntOrFloat() &&
            from.isFloat() == to.isFloat() &&
            from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth());
  });
}

bool vectors::combinesLanes(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
             .Case(canExtendFactors)
             .Case<vector::MultiDimReductionOp, vector::OuterProductOp,
                   vector::ReductionOp, vector::ScanOp>(
                 [](auto) { return true; })
             .Default(false) &&
         !isUnsupported(op);
}

void vectors::spellOutCombination(Operation *op, RewriterBase &rewriter,
                                  Value mask) {
  VectorBuilder b(op->getLoc(), rewriter);
  if (auto running = dyn_cast<vector::ScanOp>(op))
    return rewriter.replaceOp(op, scan(b, running));
  rewriter.replaceOp(op, TypeSwitch<Operation *, Value>(op)
                             .Case([&](vector::ContractionOp op) {
                               return contract(b, op, mask);
                             })
                             .Case([&](vector::OuterProductOp op) {
                               return multiplyOut(b, op, mask);
                             })
                             .Default([&](Operation *op) {
                               return mask ? reduceMasked(b, op, mask)
                                           : reduceInOrder(b, Reduction(op));
                             }));
}
