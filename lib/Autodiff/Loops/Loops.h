//===- Loops.h - What the rules of loops need -------------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_LOOPS_LOOPS_H
#define TOPOS_AUTODIFF_LOOPS_LOOPS_H

#include "topos/Autodiff/Sweeps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"

namespace topos {

/// Whether an index can hold every value of the integer type `counter`.
bool fitsIndex(mlir::Type counter);

/// The values that a loop's variable takes, numbered from 0. Its type must fit
/// an index. The count is a constant if the bounds are.
class Trips {
public:
  Trips(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value lower,
        mlir::Value upper, mlir::Value step, bool isUnsigned);
  Trips(mlir::OpBuilder &builder, mlir::scf::ForOp loop)
      : Trips(builder, loop.getLoc(), loop.getLowerBound(),
              loop.getUpperBound(), loop.getStep(), loop.getUnsignedCmp()) {}

  mlir::Value getCount() const { return count; }
  /// The number of the trip on which the variable is `value`.
  mlir::Value toNumber(mlir::OpBuilder &builder, mlir::Value value) const;
  /// The value of the variable on trip `number`.
  mlir::Value toValue(mlir::OpBuilder &builder, mlir::Value number) const;

private:
  mlir::Location loc;
  mlir::Type type;
  bool isUnsigned;
  mlir::Value lower, step, count;
};

/// Builds a loop from 0 to `count`, with an empty block.
mlir::scf::ForOp createCountedLoop(mlir::OpBuilder &builder, mlir::Location loc,
                                   mlir::Value count, mlir::ValueRange inits);

/// Appends `values` to the operands of the terminator of `block`.
void yieldAlso(mlir::Block &block, mlir::ValueRange values);
/// Adds and returns an argument of the type of each of `values`.
llvm::SmallVector<mlir::Value> addArgumentsLike(mlir::Block &block,
                                                mlir::ValueRange values);

/// Whether values of `type` can be kept in a tensor.
bool canSave(mlir::Type type);

/// Whether the results of `op` cannot be saved, but it can be done again.
bool mustRecompute(mlir::Operation *op);

/// Reports the first of `residuals` that cannot be saved.
mlir::LogicalResult checkCanSave(mlir::Operation *op,
                                 mlir::ValueRange residuals);

/// Makes `forward` save, trip by trip, the values of its body that `backward`
/// uses, and makes `backward` fetch them. Replaces `forward`. `number` is the
/// trip that the body of `backward` undoes; it uses no other op of that body.
mlir::LogicalResult saveResiduals(mlir::scf::ForOp forward, const Trips &trips,
                                  mlir::scf::ForOp backward, mlir::Value number,
                                  ReverseSweep &sweep);

/// Replaces `loop` by one whose last result is how often its second block ran.
mlir::scf::WhileOp addCounter(mlir::scf::WhileOp loop, Sweep &sweep);

/// The same as for `scf.for`, for a loop that `addCounter` has returned. Each
/// block of `backward` undoes that of `forward`, and `number` is in the second.
mlir::LogicalResult saveResiduals(mlir::scf::WhileOp forward,
                                  mlir::scf::WhileOp backward,
                                  mlir::Value number, ReverseSweep &sweep);

/// Saves nothing instead: `backward` runs each trip again, from about log2(n)
/// states that it keeps. It takes the body of `swept`, whose values it uses,
/// and `forward`, a copy from before the sweep, takes that loop's place.
/// `number` is the first op of `backward`. Returns the loop that replaces
/// `backward`.
mlir::FailureOr<mlir::scf::ForOp>
recomputeTrips(mlir::scf::ForOp swept, mlir::scf::ForOp forward,
               const Trips &trips, mlir::scf::ForOp backward,
               mlir::Value number, ReverseSweep &sweep);

/// Cuts `loop` into about sqrt(n) segments, each of them a checkpoint.
void splitIntoCheckpoints(mlir::scf::ForOp loop, mlir::RewriterBase &rewriter);

/// Whether `loop` is one that runs over a segment, as made by that function.
bool isSegment(mlir::scf::ForOp loop);

/// Whether the trip count of `loop` is settled before it starts: its condition
/// depends on no float that it carries, and on no memory.
bool isCounted(mlir::scf::WhileOp loop);
/// Builds the trip count of such a loop.
mlir::Value countTrips(mlir::scf::WhileOp loop, mlir::OpBuilder &builder);
/// Replaces `loop`, whose second block runs `count` times, by an `scf.for`.
void convertToFor(mlir::scf::WhileOp loop, mlir::Value count,
                  mlir::RewriterBase &rewriter);

/// Erases from `block`, which repeats work that has been done, what nothing
/// uses. That includes checks, and values that a loop carries only to itself.
void pruneRecomputation(mlir::Block &block);

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_LOOPS_H
