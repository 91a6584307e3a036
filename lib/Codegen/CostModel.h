//===- CostModel.h - What the code generator takes things to cost -*- C++ -*-=//
//
// Every number that a pass weighs a choice by is here, with its reason. Times
// are cycles of one core. What differs among machines comes from `Target`.
//
// The order of a sum must not depend on the number of cores, so only the choice
// of tasks may read it.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_CODEGEN_COSTMODEL_H
#define TOPOS_LIB_CODEGEN_COSTMODEL_H

#include "Codegen/IR/KernelOps.h"
#include "Codegen/Target.h"

namespace topos::kernel {
struct ContractionSchedule;
class Grid;
} // namespace topos::kernel

namespace topos::kernel::cost {

/// What an extent is taken to be if it is known only at run time.
inline constexpr int64_t kUsualExtent = 256;
/// Products of estimates must not overflow, so a nest has at most this many
/// points by them.
inline constexpr int64_t kMaxEstimatedPoints = int64_t{1} << 58;

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

/// A core has two vector units, and each takes an FMA per cycle.
inline constexpr double kInstructionCycles = 0.5;
/// A tile needs enough accumulators to hide an FMA's latency, of up to this.
inline constexpr double kFmaLatency = 5;
/// A product of two matrices takes this for each step of its depth. With fewer
/// rows than this in use, it gains too little over vectors to repay packing.
inline constexpr double kMatrixStepCycles = 1;
inline constexpr int64_t kMinMatrixRows = 6;
/// A divider is not pipelined, and a function is a polynomial of this length.
inline constexpr int64_t kDivisionInstructions = 8, kFunctionInstructions = 24;
/// Combining the lanes of a vector takes a shuffle and an op for each halving.
inline constexpr double kLaneReductionCycles = 4;
/// Several vectors share that work, and each then takes three instructions.
inline constexpr double kCollapseCycles = 3 * kInstructionCycles;
/// A shorter loop would leave most of a vector's lanes unused.
inline constexpr int64_t kMinVectorLoop = 8;
/// Every target has registers of this many floats.
inline constexpr int64_t kMinLanes = 4;
/// Part of a vector of this few lanes is stored in pieces. Before AVX-512, a
/// masked store may take as long as twenty others.
inline constexpr int64_t kMaxUnmaskedLanes = 8;
/// Up to this stride, loading everything and shuffling beats a gather.
inline constexpr int64_t kMaxShuffledStride = 4;
/// Such a load takes a load and half a shuffle for each vector that it spans.
inline constexpr double kShuffledLoadCycles = 1.5;
/// Such a store blends its lanes into each of those vectors.
inline constexpr double kBlendedStoreCycles = 2;
/// Gathers and scatters take this for each lane.
inline constexpr double kGatherCycles = 2, kScatterCycles = 2.5;
/// A square is transposed in about log2(width) shuffles per vector.
inline constexpr double kTransposeCycles = 4;
/// A few rows that alternate in memory take a shuffle and a blend or two.
inline constexpr double kInterleaveCycles = 2.5;
/// The largest weight of a branch, against 1 for the other way.
inline constexpr int32_t kNearlyAlways = 1 << 20;

/// Whether a loop fills enough of a vector to be read along, and transposed.
inline bool repaysTransposing(int64_t extent, int64_t width) {
  return 2 * extent >= width;
}

/// Roughly the vector instructions that a nest, or one op of it, takes.
int64_t countInstructions(mlir::Operation *op);

/// Whether vectors along `loop` are blended into what lies between their lanes.
bool isBlended(StoreOp store, unsigned loop);

/// The cycles that one vector of `width` takes, at a stride or along a loop.
double estimateLoad(const Size &stride, int64_t width);
double estimateStore(StoreOp store, unsigned loop, int64_t width);

/// The floating-point operations of the nests in `launch`, by their estimates.
int64_t countFlops(LaunchOp launch);

//===----------------------------------------------------------------------===//
// Caches
//===----------------------------------------------------------------------===//

/// Loads that are whole pages apart compete for one set of L1. A step whose
/// loads all do waits for L2.
inline constexpr int64_t kPageBytes = 4096;
inline constexpr double kConflictCycles = 11;
/// L2 delivers a vector every other cycle.
inline constexpr double kStreamedLoadCycles = 2;
/// What a load adds to a step that waits for something else. That is more if
/// the caches are busy with an operand that streams from memory.
inline constexpr double kLoadCycles = 0.05, kBusyLoadCycles = 0.3;

/// Memory delivers about this much in the time that one line takes to arrive.
inline constexpr int64_t kLookaheadBytes = 4096;
/// Whether the tiles of `plan` pass through `op` from front to back, and each
/// is done before its own lines could arrive. They fetch for later ones then.
bool looksAhead(const ContractionSchedule &plan, MemoryOpInterface op);

/// The bytes that stay in a core's L2, beside the other data of a kernel.
inline int64_t getCacheRoom(const Target &target) {
  return target.l2CacheBytes / 2;
}
inline bool staysInCache(const Target &target, int64_t bytes) {
  return bytes <= getCacheRoom(target);
}
/// Whether an operand is too large to be found in L2 on the next pass over it,
/// even by a task that reads only a part.
inline bool streams(const Target &target, int64_t bytes) {
  return bytes > 2 * target.l2CacheBytes;
}

//===----------------------------------------------------------------------===//
// Fusion
//===----------------------------------------------------------------------===//

/// Tables of this size stay in L1. A few instructions on them are quicker to
/// run twice than a result that does not is to store and load.
inline constexpr int64_t kTableBytes = 16 << 10, kMaxLookupInstructions = 16;
/// In a kernel, fewer guards than this repay neither a second copy of their
/// code nor a test across the lanes.
inline constexpr size_t kMinDeferredGuards = 8;
/// LLVM's time for a basic block grows faster than its size.
inline constexpr size_t kMaxBodySize = 192;
/// A producer of this few instructions costs about as much as storing its
/// result and loading it again, and may run this often for each element.
inline constexpr int64_t kCheapInstructions = 6;
inline constexpr double kMaxRecomputation = 4;
/// Whether recomputing `nest` costs about as much as reading its result: a few
/// instructions, on at most one tensor of the result's size.
bool isCheap(NestOp nest);
/// A mask of this size is computed by each reader, however many there are, if
/// it takes this few instructions. Stored, it would grow with the square of a
/// length.
inline constexpr int64_t kMinImplicitMaskBytes = 256 << 10,
                         kMaxImplicitMaskInstructions = 16;
/// A nest may move past this many others, whatever that does to the lifetimes
/// of its operands. It also bounds the search for a partner.
inline constexpr unsigned kNearbyNests = 8;

/// A factor of bf16 repays a copy in pairs if each element is read this often.
inline constexpr int64_t kReadsToPair = 32;
/// A gathered operand repays a copy once each element is read this often.
inline constexpr int64_t kReadsToCopy = 32;
/// The batch loops of a contraction, if its matrices are large enough to repay
/// copies that have those loops outermost.
LoopSet findBatchOfMatrices(NestOp nest);
/// This many rows of a product fill its tiles if they become its columns.
inline constexpr int64_t kMinSwappedRows = 32;
/// Groups of up to this many columns lie side by side, to fill cache lines.
inline constexpr int64_t kMaxInterleavedColumns = 32;

/// A fill leaves out rows of this many elements. The gaps between shorter ones
/// take as many stores as the whole.
inline constexpr int64_t kMinTrimmedRow = 16;

/// A smaller sum stays in L1 from one trip of a loop to the next.
inline constexpr int64_t kMinSunkBytes = 32 << 10;
/// A trip that adds more terms than this repays its pass over the sum.
inline constexpr int64_t kMaxSunkTerms = 32;
/// A loop's new stacks may be this many times as large as the tensors that its
/// sums walk through anyway.
inline constexpr int64_t kMaxStackGrowth = 8;

//===----------------------------------------------------------------------===//
// Recomputation and strips
//===----------------------------------------------------------------------===//

/// A tensor is kept if this many ops lie between two of its readers. Once a
/// function keeps this many times L2, memory is worth some of its time.
inline constexpr int64_t kMinPause = 128, kMinKeptCaches = 256;
/// A map runs again if its late readers take this many times as long.
inline constexpr int64_t kWorkPerRecomputed = 16;
/// A product dwarfs its factors if it has this many rows and columns, and this
/// many of each for every step of its depth.
inline constexpr int64_t kMinWideSide = 512, kMinSidePerDepth = 8;
/// One whose rows and columns are both dynamic grows with the square of a
/// length, which is taken to be this.
inline constexpr int64_t kLongExtent = 4096;
/// A product with that many columns alone is huge at this many times L2.
inline constexpr int64_t kMinHugeCaches = 64;
/// A strip has as many rows as its products are deep, within these bounds, to
/// repay its pass over their other factors.
inline constexpr int64_t kMinStripRows = 64, kMaxStripRows = 256;
/// Threads share a strip that is this many times L2, and do not have one each.
inline constexpr int64_t kMaxPrivateStripCaches = 32;
/// The columns that a mask leaves out at a time, and the fewest.
inline constexpr int64_t kSkippedColumns = 128, kMinSkippedColumns = 32;

/// The extents of a contraction whose columns are last in its result.
struct Product {
  static std::optional<Product> match(NestOp nest);

  /// Whether it takes far more memory than its factors, as attention's scores
  /// do.
  bool isWide() const;
  /// Whether it should never be whole, as the logits of many classes.
  bool isHuge(const Target &target) const;

  Size rows, columns, depth;
  int64_t bytes;
};

//===----------------------------------------------------------------------===//
// Blocks and segments, which decide the order of sums
//===----------------------------------------------------------------------===//

/// Blocks are a launch's tasks. Fewer than the least would leave cores idle.
inline constexpr int64_t kMinBlocks = 4, kUsualBlocks = 16;
/// A dynamic extent that a chain is cut along is taken for such a batch.
inline constexpr int64_t kUsualBatch = 32;
/// Blocks that are this many times smaller than wanted are all overhead.
inline constexpr int64_t kMaxBlockExcess = 4;
/// Several tensors of a block are live at once, so each should take about this
/// small a part of L2.
inline constexpr int64_t kBlocksPerCache = 8;
/// Where it cannot, it may be this many times L2, and still find room in L3.
inline constexpr int64_t kMaxSpill = 4;
/// A block of a contraction needs this many rows to repay reading its other
/// operand again, unless that takes only this small a part of L2.
inline constexpr int64_t kMinBlockRows = 96, kSmallOperandsPerCache = 64;
/// An operand that streams from memory for every block must be this many times
/// smaller than the tensors that the blocks keep in cache.
inline constexpr int64_t kSavedPerStreamed = 4;
/// The blocks' partial sums may take this small a part of what they save.
inline constexpr int64_t kSavedPerPartial = 8;
/// The ops that wait for a chain may keep this many times L2 in memory.
inline constexpr int64_t kMaxKeptCaches = 8;
/// A nest waits for memory if it takes at most this many steps for each element
/// of a large operand.
inline constexpr int64_t kMaxStepsPerStreamed = 32;
/// These bound the search for a chain: ops after its last nest, and its nests.
inline constexpr size_t kMaxChainGap = 48, kMaxChainLength = 64;

/// The most terms that one accumulator takes, which bounds the rounding error.
inline constexpr int64_t kMaxTerms = 256;
/// The fewest accumulators that a vectorized row has on any target.
inline constexpr int64_t kRowAccumulators = 16;
/// A contraction's partial results are large, so it gets few segments, unless
/// they would be so long that their results cost nothing beside them.
inline constexpr int64_t kContractionSegments = 8, kMaxContractionTerms = 8192;
/// With a dynamic depth they are this long, so that a short one has several
/// too.
inline constexpr int64_t kDynamicSegmentTerms = 2 * kMaxTerms;
/// More results than this make enough tasks by themselves.
inline constexpr int64_t kMaxDeepResults = 1 << 16;
/// Whether a contraction has many terms, and too few results to share.
inline bool isDeep(int64_t results, int64_t terms) {
  return terms >= 4 * kMaxTerms && results / terms <= terms / 16 &&
         (results <= kMaxDeepResults || terms > kMaxContractionTerms);
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

/// Independent accumulators that hide the latency of a reduction's step.
inline constexpr int64_t kAccumulators = 4;
/// Rows are collapsed together once they fill this small a part of a vector.
inline constexpr int64_t kLanesPerCollapsedRow = 4;
/// A map transposes this many rows and columns at a time. Both sides then move
/// in runs of several cache lines, and the tile stays in L2.
inline constexpr int64_t kTransposedRows = 128, kTransposedColumns = 128;
/// An update of overlapping windows takes each step for this many rows. A load
/// across two vectors that were just stored would wait until they reach L1.
inline constexpr int64_t kUpdatedRows = 16;
/// A body of more instructions than this has enough to overlap as it is.
inline constexpr int64_t kMaxUnrolledInstructions = 24;
/// A sum down the columns takes about this many bytes of rows at a time, and at
/// least this many rows, to repay storing its accumulators in between.
inline constexpr int64_t kChunkBytes = 8 << 10, kMinChunkRows = 8;
/// A task of such a sum takes this many columns, where their number is dynamic.
inline constexpr int64_t kMaxDynamicColumns = 1024;
/// An epilogue up to this long is repeated for each accumulator. A longer one
/// runs in a loop, which keeps the code small.
inline constexpr int64_t kMaxUnrolledEpilogue = 3;
/// Each row of a tile takes one of x86's general registers for its address.
inline constexpr int64_t kMaxRows = 14;
/// More columns than this fill their vectors well enough, so that the lanes
/// need not lie along the depth.
inline constexpr int64_t kMaxFewColumns = 15;
/// Each remainder is more code to compile, so it must be this much faster.
inline constexpr double kRowRemainder = 1.01, kColumnRemainder = 1.02;
/// Rows that repay copying a panel of B, and that make its cost small.
inline constexpr int64_t kRowsToPack = 32, kRowsToAmortize = 256;
/// This many rows read B sooner than it is packed and the copy is read.
inline constexpr int64_t kMostUnpackedRows = 2;
/// The same for A, in vectors of columns.
inline constexpr int64_t kVectorsToPack = 8, kVectorsToAmortize = 32;
/// Whether an A of `bytes` repays a transposed copy, for `vectors` of columns.
inline constexpr int64_t kVectorsToTranspose = 48;
inline bool repaysTransposingA(const Target &target, int64_t bytes,
                               int64_t vectors) {
  return vectors >= kVectorsToTranspose && !staysInCache(target, bytes);
}
/// A product of few columns takes them all at once, this many steps at a time.
inline constexpr int64_t kNarrowChunkDepth = 256;
/// Up to this depth, a product is bound by its results as much as by its
/// factors.
inline constexpr int64_t kMaxShallowDepth = 512;
/// A B that has to be computed repays packing once a second tile reads it.
inline constexpr int64_t kTilesToPack = 2;
/// The rows of a task whose A streams, or whose sums wait between two chunks.
inline constexpr int64_t kMaxTaskRows = 2 * kRowsToAmortize;

//===----------------------------------------------------------------------===//
// Tasks
//===----------------------------------------------------------------------===//

/// Waking the spinning threads and waiting for them takes two trips between
/// caches. A task is usually several times as long.
inline constexpr double kForkCycles = 1000, kTaskCycles = 8 * kForkCycles;
/// A cache line that one core writes and another reads goes there and back.
inline constexpr double kTransferCyclesPerByte = 0.5;
/// A kernel of this many flops forks, even at the peak of the widest vectors.
inline constexpr int64_t kFlopsToFork = 1 << 20;
/// Several tasks per core even out their speeds. A call may also get more
/// threads than were planned for, so a long kernel has the least in any case.
inline constexpr int64_t kTasksPerCore = 4, kLeastTaskLimit = 64;

/// An owner takes this long to look at the offset of a scatter's row. One for
/// each core may take as long as the row, and more only a small part of that.
inline constexpr double kLookCycles = 2, kRowCyclesPerOwner = 8 * kLookCycles;
/// An owner picks its rows from this many at a time, and fetches this far
/// ahead.
inline constexpr int64_t kScatterBatch = 4096, kRowsAhead = 8;

/// Whether `nest` only scatters, into tables so small that tasks would take
/// each cache line from one another.
bool scattersIntoSmallTables(NestOp nest);

/// The tasks to cut `nest` into, if it takes `cycles`. `isAmongForks` says that
/// other kernels have spread its data over the cores' caches.
int64_t countTasks(const Target &target, NestOp nest, double cycles,
                   bool isAmongForks);
/// Cuts each parallel loop that is dynamic and still whole, since it may be far
/// longer than its estimate. By the estimates, all `tasks` take `cycles`.
void boundTasks(NestOp nest, Grid &tasks, double cycles,
                llvm::function_ref<int64_t(unsigned loop)> getGranule);
/// The tasks for independent `trips` that take `cycles` together.
int64_t countTasks(int64_t trips, uint64_t cycles);

/// Whether `launch` would take under half the time if its blocks ran in turn,
/// and each nest forked. The margin is for what the caches then lose.
bool hasTooFewBlocks(const Target &target, LaunchOp launch);

//===----------------------------------------------------------------------===//
// Interrupts
//===----------------------------------------------------------------------===//

/// A millisecond or so, beside which a poll costs nothing.
inline constexpr uint64_t kCyclesPerPoll = 1 << 22;
/// A person notices a wait of about this. No task is longer, and a longer
/// kernel polls between its tasks.
inline constexpr uint64_t kNoticedCycles = 1 << 28;
/// A loop has to be this long, in all and per element, to repay the copy that
/// keeps a donated argument intact while it polls.
inline constexpr uint64_t kCyclesToCopy = 1 << 30, kCyclesPerCopied = 32;
/// What vectors gain, and for a contraction register tiles too.
inline constexpr uint64_t kMapSpeedup = 4, kContractionSpeedup = 32;
/// A call of libm.
inline constexpr uint64_t kCallCycles = 32;

/// The cycles that `op` and all within it take on one thread, to within a
/// factor of ten. Where that depends on a value, the most that it can be.
uint64_t boundCycles(mlir::Operation *op);
/// The same, at the estimates of its extents.
uint64_t estimateCycles(NestOp nest);

/// Whether `op` holds a loop that a user would rather not wait for, and beside
/// which a copy of its results costs little.
bool isWorthInterrupting(mlir::Operation *op);

} // namespace topos::kernel::cost

#endif // TOPOS_LIB_CODEGEN_COSTMODEL_H
