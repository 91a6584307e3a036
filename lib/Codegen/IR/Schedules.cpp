//===- Schedules.cpp - How a nest is to run -------------------------------===//

#include "Codegen/IR/Schedules.h"

#include "Codegen/IR/Guards.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

Grid::Grid(ArrayRef<Size> extents, GridAttr cuts)
    : extents(estimate(extents)), sizes(this->extents),
      dynamic(getDynamicLoops(extents)) {
  if (!cuts)
    return;
  order.assign(cuts.getLoops());
  for (auto [loop, size] : llvm::zip_equal(order, cuts.getSizes()))
    sizes[loop] = size;
}

GridAttr Grid::getAttr(MLIRContext *context) const {
  return GridAttr::get(
      context, order,
      llvm::map_to_vector(order, [&](unsigned loop) { return sizes[loop]; }));
}

void Grid::cut(unsigned loop, int64_t wanted, int64_t granule) {
  int64_t size = static_cast<int64_t>(
      llvm::alignTo(llvm::divideCeilSigned(sizes[loop], wanted), granule));
  if (size >= sizes[loop])
    return;
  sizes[loop] = size;
  if (!llvm::is_contained(order, loop))
    order.push_back(loop);
}

void Grid::limit(ArrayRef<unsigned> loops, int64_t limit, int64_t granule) {
  for (auto [position, loop] : llvm::enumerate(loops)) {
    ArrayRef<unsigned> inner = loops.drop_front(position + 1);
    bool hasDynamicInner = llvm::any_of(
        inner, [&](unsigned each) { return dynamic & loopBit(each); });
    int64_t fitting = hasDynamicInner ? 0 : limit / getNumPoints(inner);
    int64_t step = inner.empty() ? granule : 1;
    bound(loop, step, std::max<int64_t>(fitting / sizes[loop], 1));
    cut(loop,
        llvm::divideCeilSigned(sizes[loop], std::max<int64_t>(fitting, 1)),
        step);
    if (fitting != 0)
      return;
  }
}

void Grid::bound(unsigned loop, int64_t granule, int64_t stretch) {
  if (isBounded(loop))
    return;
  sizes[loop] =
      static_cast<int64_t>(llvm::alignTo(sizes[loop] * stretch, granule));
  order.push_back(loop);
}

bool Grid::isBounded(ArrayRef<unsigned> loops) const {
  return llvm::all_of(loops, [&](unsigned loop) {
    return !(dynamic & loopBit(loop)) || llvm::is_contained(order, loop);
  });
}

bool Grid::isCut(unsigned loop) const {
  return (dynamic & loopBit(loop)) ? isBounded(loop) : getNumPieces(loop) > 1;
}

bool Grid::isCut() const {
  return llvm::any_of(order, [&](unsigned loop) { return isCut(loop); });
}

int64_t Grid::getNumPoints(ArrayRef<unsigned> loops) const {
  int64_t points = 1;
  for (unsigned loop : loops)
    points *= sizes[loop];
  return points;
}

int64_t Grid::getNumPieces() const {
  int64_t pieces = 1;
  for (unsigned loop : order)
    pieces *= getNumPieces(loop);
  return pieces;
}

bool kernel::mayTrap(NestOp nest) {
  return llvm::any_of(*nest.getBody(), [](Operation &op) {
    return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
               arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(
               op) &&
           !matchPattern(op.getOperand(1), m_Constant());
  });
}

bool kernel::isScatter(NestOp nest, const Variance &variance) {
  StoreOp store = nest.getStore(0);
  LoopSet trips = getOrderedLoops(nest);
  return isUpdate(nest) && nest.getOrdered() == 1 &&
         nest.getNumResults() == 1 && nest.getOps<CarryOp>().empty() &&
         !findRange(nest) && variance.of(store.getOffset()) == trips &&
         !(store.getAccess().getLoops() & trips);
}

bool kernel::isInterleaved(MemoryOpInterface op, unsigned loop,
                           unsigned rowLoop, int64_t width) {
  Access access = op.getAccess();
  Sizes extents = getNest(op).getExtents();
  const Size &rows = extents[rowLoop];
  return rows.isStatic() && rows.getStatic() < width &&
         extents[loop].isStatic() && access.strides[rowLoop] == 1 &&
         access.strides[loop] == rows;
}

bool kernel::ownsGaps(StoreOp store, unsigned loop) {
  // The store as it would be if it wrote the gaps too.
  Access filled = store.getAccess();
  Sizes extents = getNest(store).getExtents();
  extents[loop] =
      ((extents[loop] - 1) * std::exchange(filled.strides[loop], 1)) + 1;
  for (auto [extent, stride] : llvm::zip_equal(extents, filled.strides))
    if (stride == 0)
      extent = 1;
  if (!filled.isInjective(extents))
    return false;
  if (!store.getOffset())
    return true;
  // Another offset, as that of another block, has to clear all of this one.
  auto [least, greatest] = filled.getBounds(extents);
  auto multiple = store.getOffset().getDefiningOp<arith::MulIOp>();
  APInt step;
  return multiple && matchPattern(multiple.getRhs(), m_ConstantInt(&step)) &&
         isLess(greatest - least, step.getSExtValue());
}

bool kernel::canVectorize(NestOp nest, const Variance &variance, unsigned loop,
                          Numerics numerics) {
  if (getRangedLoops(nest) & loopBit(loop))
    return false;
  if (loop < nest.getNumParallel())
    return true;
  if (!isUpdate(nest))
    return mayReorderReductions(nest, numerics);
  // Consecutive steps may run together if they update different elements.
  return loop + 1 == nest.getNumLoops() &&
         llvm::all_of(nest.getStores(), [&](StoreOp store) {
           return store.getStrides()[loop] != 0 &&
                  !(variance.of(store.getOffset()) & loopBit(loop));
         });
}

ProductsAttr kernel::getPlainProducts(MLIRContext *context,
                                      ArrayRef<unsigned> depthLoops,
                                      bool usesFma) {
  return ProductsAttr::get(context, depthLoops, usesFma, /*squares=*/false,
                           /*matrices=*/false, /*looped_epilogue=*/false,
                           /*packs_b=*/false,
                           /*panels=*/1, /*transposed_loop=*/{},
                           /*packed_loop_of_a=*/{}, /*band=*/1);
}

bool kernel::canTakeInnerProducts(NestOp nest, const Contraction &contraction) {
  return isa<arith::MulFOp>(contraction.product) && !isUpdate(nest) &&
         !findRange(nest);
}

std::optional<ContractionSchedule>
ContractionSchedule::get(NestOp nest, const Variance &variance,
                         unsigned columnLoop) {
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  if (!contraction || columnLoop >= nest.getNumParallel() ||
      (getRangedLoops(nest) & loopBit(columnLoop)))
    return std::nullopt;
  auto [a, b] = contraction->factors;
  // Where both vary with the columns, B is the one that more rows share.
  auto rank = [&](Value factor) {
    LoopSet loops = variance.of(factor);
    return std::pair(!!(loops & loopBit(columnLoop)),
                     countPoints(nest.getExtents(), ~loops));
  };
  if (rank(a) > rank(b))
    std::swap(a, b);
  if (!(variance.of(b) & loopBit(columnLoop)))
    return std::nullopt;

  Grid whole(nest.getExtents());
  ContractionSchedule plan{contraction->sum, a, b, columnLoop, whole, whole};
  for (unsigned loop : llvm::seq(nest.getNumLoops())) {
    if (contraction->depth & loopBit(loop))
      plan.depthLoops.push_back(loop);
    else if (!(variance.of(b) & loopBit(loop)))
      plan.rowLoops.push_back(loop);
    else if (loop != columnLoop)
      plan.batchLoops.push_back(loop);
  }
  return plan;
}

std::optional<ContractionSchedule>
ContractionSchedule::read(NestOp nest, const Variance &variance) {
  TileAttr tile = nest.getTileAttr();
  std::optional<unsigned> loop = tile ? tile.getLoop() : std::nullopt;
  auto plan = loop ? get(nest, variance, *loop) : std::nullopt;
  if (!plan)
    return std::nullopt;
  llvm::stable_sort(plan->rowLoops, [&](unsigned x, unsigned y) {
    return x != y && y == tile.getRowLoop();
  });
  plan->width = tile.getWidth();
  plan->rows = tile.getRows();
  plan->vectors = tile.getVectors();
  if (plan->getTile() != tile)
    return std::nullopt;

  if (ProductsAttr products = nest.getProductsAttr()) {
    plan->tasks = Grid(nest.getExtents(), nest.getTasksAttr());
    plan->chunks = Grid(nest.getExtents(), nest.getChunksAttr());
    plan->depthLoops.assign(products.getDepthLoops());
    plan->usesFma = products.getFma();
    plan->usesSquares = products.getSquares();
    plan->usesMatrices = products.getMatrices();
    plan->loopsEpilogue = products.getLoopedEpilogue();
    plan->packsB = products.getPacksB();
    plan->panels = products.getPanels();
    plan->transposedLoop = products.getTransposedLoop();
    plan->packedLoopOfA = products.getPackedLoopOfA();
    plan->band = products.getBand();
  }
  return plan;
}

TileAttr ContractionSchedule::getTile() const {
  return TileAttr::get(
      a.getContext(), columnLoop, width, vectors,
      rowLoops.empty() ? std::nullopt : std::optional(rowLoops.back()), rows,
      /*column_loop=*/std::nullopt);
}

void ContractionSchedule::write(NestOp nest) const {
  MLIRContext *context = nest.getContext();
  nest.setTileAttr(getTile());
  nest.setTasksAttr(tasks.getAttr(context));
  nest.setChunksAttr(isChunked() ? chunks.getAttr(context) : nullptr);
  nest.setProductsAttr(ProductsAttr::get(
      context, depthLoops, usesFma, usesSquares, usesMatrices, loopsEpilogue,
      packsB, panels, transposedLoop, packedLoopOfA, band));
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

/// Whether `grid` cuts only `loops`, each once and into pieces that fit it.
static bool cutsOnly(GridAttr grid, NestOp nest, LoopSet loops) {
  if (!grid)
    return true;
  if (grid.getLoops().size() != grid.getSizes().size())
    return false;
  Sizes extents = nest.getExtents();
  for (auto [loop, size] : llvm::zip(grid.getLoops(), grid.getSizes())) {
    if (loop >= nest.getNumLoops() || !(loops & loopBit(loop)) || size < 1 ||
        (extents[loop].isStatic() && size > extents[loop].getStatic()))
      return false;
    loops &= ~loopBit(loop);
  }
  return true;
}

/// Whether `count` is small enough to be unrolled.
static bool isSmall(int64_t count) { return count >= 1 && count <= 1024; }

static bool fitsContraction(NestOp nest, const Variance &variance) {
  auto plan = ContractionSchedule::read(nest, variance);
  if (!plan || llvm::any_of(nest.getStores(), [](StoreOp store) {
        return store.getTransposed();
      }))
    return false;
  SmallVector<unsigned> depth =
      ContractionSchedule::get(nest, variance, plan->columnLoop)->depthLoops;
  if (!isSmall(plan->panels) || !isSmall(plan->band) ||
      !std::is_permutation(plan->depthLoops.begin(), plan->depthLoops.end(),
                           depth.begin(), depth.end()) ||
      (plan->isChunked() && isUpdate(nest)) ||
      (plan->packedLoopOfA &&
       (variance.of(plan->a) & loopBit(plan->columnLoop))) ||
      !plan->tasks.isAligned(plan->columnLoop,
                             plan->panels * plan->getColumns()))
    return false;
  // Scratch has a static size.
  if (((plan->packsB || plan->packedLoopOfA) &&
       !plan->chunks.isBounded(plan->depthLoops)) ||
      (plan->isChunked() && !plan->tasks.isBounded(plan->rowLoops)))
    return false;
  if (std::optional<unsigned> loop = plan->transposedLoop;
      loop && !(llvm::is_contained(plan->depthLoops, *loop) &&
                plan->chunks.isAligned(*loop, plan->width)))
    return false;
  unsigned step = plan->depthLoops.back();
  if (int64_t steps = plan->getStepsAtOnce();
      steps > 1 && (!plan->a.getType().isInteger() || findRange(nest) ||
                    (variance.of(plan->a) & loopBit(plan->columnLoop)) ||
                    !isStatic(nest) || !nest.getExtents()[step].divide(steps) ||
                    !plan->chunks.isAligned(step, steps)))
    return false;
  if (plan->usesSquares && (plan->width != 4 || plan->packedLoopOfA))
    return false;
  if (plan->usesMatrices &&
      (plan->width != kMatrixSide || plan->vectors > kMatricesPerSide ||
       plan->rows > kMatricesPerSide * kMatrixSide || !plan->packsB ||
       !plan->packedLoopOfA))
    return false;
  if (plan->rowLoops.empty())
    return plan->rows == 1 && !plan->packedLoopOfA;
  if (ArrayRef<unsigned> stack = ArrayRef(plan->rowLoops).take_back(2);
      plan->stacksRows() &&
      (!plan->chunks.isBounded(stack) ||
       plan->chunks.getNumPoints(stack) != plan->rows ||
       plan->tasks.getNumPoints(stack) != plan->rows || plan->packedLoopOfA ||
       plan->usesSquares || findRange(nest)))
    return false;
  return plan->band % plan->rows == 0 &&
         plan->tasks.isAligned(plan->rowLoops.back(), plan->band) &&
         (!plan->packedLoopOfA ||
          (plan->packsAlongRows()
               ? plan->band % plan->width == 0
               : plan->packedLoopOfA == step &&
                     plan->chunks.isAligned(step, plan->width)));
}

static bool fitsInnerProducts(NestOp nest, const Variance &variance) {
  TileAttr tile = nest.getTileAttr();
  ProductsAttr products = nest.getProductsAttr();
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  std::optional<unsigned> row = tile.getRowLoop(),
                          column = tile.getColumnLoop();
  if (!contraction || !canTakeInnerProducts(nest, *contraction) || !products ||
      !row || !column || row == column || nest.getChunks() ||
      std::max(*row, *column) >= nest.getNumParallel())
    return false;
  ArrayRef<unsigned> depth = products.getDepthLoops();
  auto ordered = llvm::seq(nest.getNumParallel(), nest.getNumLoops());
  Grid tasks(nest.getExtents(), nest.getTasksAttr());
  return std::is_permutation(depth.begin(), depth.end(), ordered.begin(),
                             ordered.end()) &&
         products ==
             getPlainProducts(nest.getContext(), depth, products.getFma()) &&
         tile.getLoop() == depth.back() &&
         isAtMost(tile.getWidth(), nest.getExtents()[depth.back()]) &&
         nest.getExtents()[depth.back()].isStatic() && tile.getVectors() > 1 &&
         tile.getVectors() <= tile.getWidth() &&
         tasks.isAligned(*row, tile.getRows()) &&
         tasks.isAligned(*column, tile.getVectors()) &&
         llvm::none_of(nest.getOps<MemoryOpInterface>(),
                       [](MemoryOpInterface op) { return op.getTransposed(); });
}

static bool fitsMap(NestOp nest, const Variance &variance) {
  TileAttr tile = nest.getTileAttr();
  Grid tasks(nest.getExtents(), nest.getTasksAttr());
  std::optional<unsigned> loop = tile.getLoop(), rowLoop = tile.getRowLoop();
  for (auto op : nest.getOps<MemoryOpInterface>())
    if (op.getTransposed() &&
        (!rowLoop || nest.getOrdered() != 0 || variance.of(op.getOffset())))
      return false;
  if ((nest.getChunks() || nest.getOwners()) &&
      (!loop || *loop >= nest.getNumParallel() || rowLoop))
    return false;
  if (loop && nest.getChunks() && !tasks.isBounded(*loop))
    return false;
  if (!loop)
    return tile == TileAttr::get(nest.getContext(), {}, 1, 1, {}, 1, {});
  if (*loop >= nest.getNumLoops() ||
      !canVectorize(nest, variance, *loop, Numerics::Fast) ||
      !tasks.isAligned(*loop, tile.getWidth() * tile.getVectors()))
    return false;
  if (!rowLoop)
    return tile.getRows() == 1;
  int64_t rows = tile.getRows();
  if (rowLoop == loop || *rowLoop >= nest.getNumParallel() ||
      !tasks.isAligned(*rowLoop, rows))
    return false;
  if (*loop >= nest.getNumParallel() && !isUpdate(nest))
    return rows == tile.getWidth();
  if (nest.getOrdered() == 0)
    return rows % tile.getWidth() == 0;
  return isUpdate(nest) && nest.getOps<CarryOp>().empty();
}

LogicalResult kernel::verifySchedule(NestOp nest) {
  TileAttr tile = nest.getTileAttr();
  ProductsAttr products = nest.getProductsAttr();
  if (tile &&
      (!isSmall(tile.getWidth()) || !isSmall(tile.getVectors()) ||
       !isSmall(tile.getRows()) || !llvm::isPowerOf2_64(tile.getWidth()) ||
       tile.getLoop().has_value() != (tile.getWidth() > 1)))
    return nest.emitOpError("has a tile of an impossible shape");
  if (!nest.isScheduled())
    return products || nest.getChunks() || nest.getOwners()
               ? nest.emitOpError(
                     "has products, chunks or owners, but no tasks")
               : success();
  if (!cutsOnly(nest.getTasksAttr(), nest, getParallelLoops(nest)) ||
      !cutsOnly(nest.getChunksAttr(), nest, getOrderedLoops(nest)))
    return nest.emitOpError("must cut tasks from its parallel loops, and "
                            "chunks from its ordered ones");
  if (RangeOp range = findRange(nest))
    if (unsigned loop = range.getLoop();
        (tile && tile.getRowLoop() == loop && tile.getRows() > 1) ||
        (products && (products.getTransposedLoop() == loop ||
                      products.getPackedLoopOfA() == loop)))
      return nest.emitOpError("must take the steps of its range one by one");
  Variance variance(nest);
  if (std::optional<uint64_t> owners = nest.getOwners();
      owners && (!isScatter(nest, variance) || !llvm::isPowerOf2_64(*owners) ||
                 !isSmall(static_cast<int64_t>(*owners)) || nest.getChunks() ||
                 !nest.getTasksAttr().getLoops().empty()))
    return nest.emitOpError("can have owners only in a scatter that is not cut "
                            "otherwise, and a power of two of them");
  if (nest.getUnguarded() && !maySumUnguarded(nest, variance))
    return nest.emitOpError("cannot run without its guards");
  auto *fits = products ? fitsContraction : fitsMap;
  if (!tile || (tile.getLoop() && mayTrap(nest)) ||
      !(tile.getColumnLoop() ? fitsInnerProducts : fits)(nest, variance))
    return nest.emitOpError("needs a tile that fits its loops and its tasks");
  return success();
}
