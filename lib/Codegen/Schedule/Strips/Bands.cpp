//===- Bands.cpp - Nests that can run a few rows at a time ----------------===//

#include "Codegen/Schedule/Strips/Strips.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

SmallVector<unsigned> Band::Member::getRowLoops() const {
  Access access = MemoryOpInterface(anchor).getAccess();
  return llvm::filter_to_vector(access.getLoopsByStride(), [&](unsigned loop) {
    return isAtMost(width, access.strides[loop]);
  });
}

SmallVector<unsigned> Band::Member::getColumnLoops() const {
  Access access = MemoryOpInterface(anchor).getAccess();
  return llvm::filter_to_vector(access.getLoopsByStride(), [&](unsigned loop) {
    return touchesWide && !isAtMost(width, access.strides[loop]);
  });
}

bool Band::Member::accumulates() const {
  return llvm::any_of(getRowLoops(), [&](unsigned loop) {
    return getOrderedLoops(nest) & loopBit(loop);
  });
}

Size Band::getWidth(Value tensor) const {
  return countElements(tensor).value_or(0).divide(rows).value_or(0);
}

bool Band::isStatic() const {
  return llvm::all_of(members, [](const Member &member) {
    return kernel::isStatic(member.nest);
  });
}

const Band::Member *Band::findMember(Operation *nest) const {
  const Member *found = llvm::find_if(
      members, [&](const Member &member) { return member.nest == nest; });
  return found == members.end() ? nullptr : found;
}

bool Band::escapes(Value tensor) const {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    return !contains(user->getParentOp());
  });
}

/// Splits loops until none crosses from one of `digits` to the next, as `op`
/// walks a row-major tensor of that shape. Returns the digits' values.
static std::optional<LoopMap> splitAlong(MemoryOpInterface op,
                                         ArrayRef<Size> digits) {
  NestOp nest = getNest(op);
  Access rowMajor = Access::rowMajor(digits);
  for (auto [stride, extent] : llvm::zip_equal(rowMajor.strides, digits))
    stride = extent == 1 ? 0 : stride;
  std::optional<Composition> composition =
      compose(op.getAccess(), nest.getExtents(), rowMajor, digits);
  if (!composition || op.getOffset())
    return std::nullopt;
  reindex(nest, composition->reader);
  return composition->writer;
}

bool Band::hasPlainColumns() const {
  return llvm::all_of(members, [](const Member &member) {
    return member.getColumnLoops().size() == member.touchesWide;
  });
}

void Band::splitColumns(int64_t size) {
  for (Member &member : members)
    if (member.touchesWide)
      splitAlong(member.anchor, {rows, columns.getQuotient(size), size});
}

namespace {
class BandFinder {
public:
  BandFinder(const Size &rows, const Size &columns, Numerics numerics)
      : band{rows, columns, numerics} {}

  std::optional<Band> find(NestOp seed) {
    if (!tryAdd(seed))
      return std::nullopt;
    gather(seed);
    dropNeedless(seed);
    llvm::sort(band.members, [](const Band::Member &a, const Band::Member &b) {
      return a.nest->isBeforeInBlock(b.nest);
    });
    if (band.escapes(seed.getResult(0)) || !findDeferred() || !splitRows())
      return std::nullopt;
    return std::move(band);
  }

private:
  /// Whether `nest` makes a wide tensor out of smaller ones.
  bool isSource(NestOp nest) const {
    std::optional<cost::Product> product = cost::Product::match(nest);
    return (product ? product->columns == band.columns && product->isWide()
                    : isGenerator(nest)) &&
           band.getWidth(nest.getResult(0)) == band.columns;
  }

  void gather(NestOp seed) {
    auto isShared = [&](Value value) { return band.shared.contains(value); };
    auto isLate = [&](Value value) { return late.contains(value); };
    unsigned gap = 0;
    for (Operation *op = seed->getNextNode();
         op && gap < cost::kMaxChainGap &&
         band.members.size() < cost::kMaxChainLength;
         op = op->getNextNode()) {
      gap += !isa<tensor::EmptyOp>(op);
      SetVector<Value> used = getUsedValues(op);
      bool mustWait = llvm::any_of(used, isLate);
      auto nest = dyn_cast<NestOp>(op);
      if (!mustWait && llvm::none_of(used, isShared) &&
          !(nest && isSource(nest)))
        continue;
      if (nest && !mustWait && tryAdd(nest)) {
        addSourcesOf(nest);
        gap = 0;
      } else if (isMemoryEffectFree(op)) {
        late.insert_range(op->getResults());
      } else {
        return;
      }
    }
  }

  /// Adds the earlier nests that make the other wide operands of `nest`.
  void addSourcesOf(NestOp nest) {
    for (LoadOp load : nest.getOps<LoadOp>()) {
      auto source = load.getTensor().getDefiningOp<NestOp>();
      if (!source || source->getBlock() != nest->getBlock() ||
          band.contains(source) || !isSource(source))
        continue;
      // Its earlier readers among the members would not have been checked.
      bool isFirstReader =
          llvm::all_of(source->getUsers(), [&](Operation *user) {
            return user->getParentOp() == nest ||
                   !band.contains(user->getParentOp());
          });
      MemoryOpInterface anchor = band.findMember(nest)->anchor;
      if (isFirstReader && !load.getOffset() &&
          band.getWidth(anchor.getTensor()) == band.columns &&
          load.getAccess() == anchor.getAccess())
        tryAdd(source);
    }
  }

  /// Whether the strips would give each sum of `member` its terms in order.
  static bool keepsOrder(const Band::Member &member) {
    NestOp nest = member.nest;
    SmallVector<unsigned> loops = member.getRowLoops();
    return loops.front() == nest.getNumParallel() &&
           llvm::all_of(llvm::drop_begin(loops), [&](unsigned loop) {
             return loop < nest.getNumParallel();
           });
  }

  bool canAccumulate(const Band::Member &member) const {
    NestOp nest = member.nest;
    auto reduce = nest.getStore(0).getValue().getDefiningOp<ReduceOp>();
    return reduce && llvm::hasSingleElement(nest.getOps<ReduceOp>()) &&
           (mayReorderReductions(nest, band.numerics) || keepsOrder(member)) &&
           llvm::none_of(findLoads(nest, reduce.getInit()), [&](LoadOp load) {
             return band.shared.contains(load.getTensor());
           });
  }

  /// The row that `op` touches, if its loops walk each row once.
  std::optional<Access> findRow(MemoryOpInterface op) const {
    Size width = band.getWidth(op.getTensor());
    std::optional<LoopMap> digits;
    if (width != 0)
      digits = splitAlong(op, {band.rows, width});
    if (!digits ||
        digits->oldLoops[0].getDenseSize(digits->extents) != band.rows)
      return std::nullopt;
    return digits->oldLoops[0];
  }

  bool tryAdd(NestOp nest) {
    StoreOp store = nest.getStore(0);
    if (nest.getNumResults() != 1 || !isComplete(store))
      return false;
    // A band's outputs are fresh, so this one would have to be copied.
    if (band.getWidth(store) == band.columns &&
        !getReplacedTensors(nest).empty())
      return false;
    SmallVector<MemoryOpInterface> accesses;
    for (LoadOp load : nest.getOps<LoadOp>())
      if (band.shared.contains(load.getTensor()))
        accesses.push_back(load);
    if (accesses.empty())
      accesses.push_back(store);
    // The first round splits the loops for all.
    if (!llvm::all_of(accesses, [&](auto op) { return findRow(op); }))
      return false;
    LoopSet rowLoops = findRow(accesses[0])->getLoops();
    bool isRowByRow = !(rowLoops & getOrderedLoops(nest)) && findRow(store) &&
                      findRow(store) == findRow(accesses[0]);
    if (!llvm::all_of(accesses, [&](MemoryOpInterface op) {
          return findRow(op) && findRow(op) == findRow(accesses[0]);
        }))
      return false;

    if (isRowByRow)
      accesses.push_back(store);
    auto wide = llvm::filter_to_vector(accesses, [&](MemoryOpInterface op) {
      return band.getWidth(op.getTensor()) == band.columns;
    });
    MemoryOpInterface anchor = wide.empty() ? accesses.front() : wide.front();
    Band::Member member{nest, anchor, band.getWidth(anchor.getTensor()),
                        !wide.empty()};
    bool isAligned = llvm::all_of(wide, [&](MemoryOpInterface op) {
      return op.getAccess() == anchor.getAccess() &&
             op.getAccess().getDenseSize(nest.getExtents()) ==
                 band.rows * band.columns;
    });
    if (!isAligned || (wide.empty() && isContraction(nest)) ||
        (member.accumulates() && !canAccumulate(member)))
      return false;
    band.members.push_back(member);
    (isRowByRow ? band.shared : late).insert(nest.getResult(0));
    return true;
  }

  /// The members that wide tensors connect with `seed`.
  SetVector<Operation *> findConnected(NestOp seed) const {
    SetVector<Operation *> connected;
    connected.insert(seed);
    // NOLINTNEXTLINE(modernize-loop-convert): the set grows.
    for (size_t next = 0; next < connected.size(); ++next) {
      SetVector<Value> tensors = getUsedValues(connected[next]);
      tensors.insert(connected[next]->getResult(0));
      for (Value tensor : tensors) {
        if (!band.isWide(tensor))
          continue;
        connected.insert(tensor.getDefiningOp());
        for (Operation *user : tensor.getUsers())
          if (band.contains(user->getParentOp()))
            connected.insert(user->getParentOp());
      }
    }
    return connected;
  }

  /// Keeps those members, and the ones without a wide tensor that they need.
  void dropNeedless(NestOp seed) {
    SetVector<Operation *> connected = findConnected(seed);
    for (size_t index = band.members.size(); index-- > 0;) {
      Band::Member &member = band.members[index];
      Value result = member.nest.getResult(0);
      if (member.touchesWide
              ? connected.contains(member.nest)
              : llvm::any_of(result.getUsers(), [&](Operation *user) {
                  return band.contains(user->getParentOp());
                }))
        continue;
      band.shared.erase(result);
      band.members.erase(&member);
    }
  }

  /// Fails unless all members can move down to the last.
  bool findDeferred() {
    NestOp last = band.members.back().nest;
    DenseSet<Value> given, waiting;
    for (Operation *op = band.members.front().nest; op != last->getNextNode();
         op = op->getNextNode()) {
      SetVector<Value> used = getUsedValues(op);
      auto usesAny = [&](const DenseSet<Value> &values) {
        return llvm::any_of(used, [&](Value x) { return values.contains(x); });
      };
      if (band.contains(op)) {
        if (usesAny(waiting))
          return false;
        given.insert_range(op->getResults());
      } else if (usesAny(given) || usesAny(waiting)) {
        if (!isMemoryEffectFree(op))
          return false;
        band.deferred.push_back(op);
        waiting.insert_range(op->getResults());
      }
    }
    return llvm::all_of(band.members, [&](const auto &member) {
      return canRunAt(member.nest, last, band.deferred);
    });
  }

  /// Gives every member one loop for each digit that any of them tells apart.
  bool splitRows() {
    Sizes places = {band.rows};
    for (Band::Member &member : band.members)
      for (unsigned loop : member.getRowLoops())
        places.push_back(
            member.anchor.getStrides()[loop].getQuotient(member.width));
    llvm::stable_sort(places, [](const Size &a, const Size &b) {
      return a.estimate() < b.estimate();
    });
    places.erase(llvm::unique(places), places.end());
    for (auto [low, high] : llvm::zip(places, llvm::drop_begin(places))) {
      std::optional<Size> digit = high.divide(low);
      if (!digit)
        return false;
      band.digits.push_back(*digit);
    }
    return llvm::all_of(band.members, [&](Band::Member &member) {
      Sizes shape(llvm::reverse(band.digits));
      shape.push_back(member.width);
      return splitAlong(member.anchor, shape).has_value();
    });
  }

  Band band;
  /// The values that exist only once the whole band has run.
  DenseSet<Value> late;
};
} // namespace

std::optional<Band> kernel::findBand(NestOp seed, const Size &columns,
                                     Numerics numerics) {
  std::optional<Size> rows =
      countElements(seed.getResult(0)).value_or(0).divide(columns);
  if (!rows || rows == 1)
    return std::nullopt;
  return BandFinder(*rows, columns, numerics).find(seed);
}
