//===- EmitKernels.cpp - Turns each kernel into a function ----------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Buffers/Arena.h"
#include "Codegen/Buffers/Dynamic/GrowingArena.h"
#include "Codegen/Buffers/Rebase.h"
#include "Codegen/Buffers/SharedLoop.h"
#include "Codegen/CostModel.h"
#include "Codegen/Emit/Evaluator.h"
#include "Codegen/IR/Schedules.h"
#include "Codegen/Schedule/Explain.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "llvm/ADT/StringExtras.h"

#include <unordered_map>

#define DEBUG_TYPE "topos-emit-kernels"

ALWAYS_ENABLED_STATISTIC(numEmitted, "Distinct kernels");
ALWAYS_ENABLED_STATISTIC(numPlain, "Linalg ops emitted as plain loops");

namespace topos {
#define GEN_PASS_DEF_EMITKERNELSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

static Type getParameterType(Type type) {
  auto tensor = dyn_cast<ShapedType>(type);
  if (!tensor || isa<VectorType>(type))
    return type;
  return MemRefType::get(tensor.hasStaticShape() ? tensor.getNumElements()
                                                 : ShapedType::kDynamic,
                         getStorageType(tensor.getElementType()));
}

/// The tensor in the buffer of a step's `output`, after all steps that write
/// it.
static Value getLastVersion(OpOperand &output) {
  Value version = cast<LaunchOp>(output.getOwner()).getTiedOpResult(&output);
  for (OpOperand &use : version.getUses())
    if (auto step = dyn_cast<LaunchOp>(use.getOwner());
        step && step.isDpsInit(&use))
      return getLastVersion(use);
  return version;
}

namespace {
/// Computes anew the indices that the first block of a launch does.
class FirstBlock {
public:
  FirstBlock(ImplicitLocOpBuilder &builder, LaunchOp launch,
             ValueRange operands)
      : builder(builder), number(launch.getBody()->getArgument(0)) {
    copies.map(launch.getBody()->getArguments().drop_front(), operands);
  }

  Value operator()(Value index) {
    if (index == number && !copies.contains(index))
      copies.map(index, Value(arith::ConstantIndexOp::create(builder, 0)));
    if (Value known = copies.lookupOrNull(index))
      return known;
    // Only a width depends on what a block loads: the columns it leaves out.
    Operation *op = index.getDefiningOp();
    if (isa<tensor::ExtractOp>(op))
      return arith::ConstantOp::create(builder,
                                       builder.getZeroAttr(index.getType()));
    for (Value operand : op->getOperands())
      copies.map(operand, (*this)(operand));
    return builder.clone(*op, copies)
        ->getResult(cast<OpResult>(index).getResultNumber());
  }

private:
  ImplicitLocOpBuilder &builder;
  Value number;
  IRMapping copies;
};

/// Emits kernels into a module, and equal ones only once.
class KernelEmitter {
public:
  explicit KernelEmitter(ModuleOp module) : symbols(module) {}

  void emitCall(OpBuilder &builder, LaunchOp launch, ValueRange operands) {
    Kernel kernel = findOrEmit(launch);
    ImplicitLocOpBuilder b(launch.getLoc(), builder);
    Tasks tasks = countTasks(b, launch, [&](BlockArgument symbol) {
      return operands[symbol.getArgNumber() - 1];
    });
    FirstBlock first(b, kernel.launch, operands);
    Value scratch = kernel.growing.empty()
                        ? nullptr
                        : kernel.growing.lay(b, kernel.scratchBytes, first).end;
    Value width =
        launch.getScaled() ? countWidth(b, kernel.launch, first) : nullptr;
    bool isCounted = !launch.getScaled() &&
                     llvm::all_of(collectNests(launch), [](NestOp nest) {
                       return areStatic(nest.getExtents());
                     });
    auto call =
        CallOp::create(b, kernel.function.getSymName(), tasks.count,
                       tasks.factor, scratch, width, operands, describe(launch),
                       isCounted ? cost::countFlops(launch) : 0);
    if (launch->hasAttr(kInterruptibleAttr))
      call->setAttr(kInterruptibleAttr, builder.getUnitAttr());
  }

  void emitCall(OpBuilder &builder, SharedLoop &shared) {
    scf::ForallOp loop = shared.loop;
    SharedSizes sizes =
        shared.isStatic() ? SharedSizes() : SharedSizes(builder, shared);
    ImplicitLocOpBuilder within(loop.getLoc(), loop.getContext());
    func::FuncOp function = startKernel(within, shared.operands.getArrayRef());
    KernelFrame frame{within, function.getArgument(0), function.getArgument(1)};
    frame.values.map(shared.operands, function.getArguments().drop_front(2));
    emitSharedLoop(frame, shared, sizes);
    finishKernel(frame, function);

    auto *equal = llvm::find_if(loopKernels, [&](func::FuncOp other) {
      return OperationEquivalence::isRegionEquivalentTo(
          &other.getBody(), &function.getBody(),
          OperationEquivalence::IgnoreLocations);
    });
    if (equal == loopKernels.end())
      loopKernels.push_back(function);
    else
      symbols.erase(std::exchange(function, *equal));
    auto call = CallOp::create(builder, loop.getLoc(), function.getSymName(),
                               sizes.tasks ? 1 : shared.tasks, sizes.tasks,
                               sizes.scratch, /*width=*/nullptr,
                               shared.operands.getArrayRef(), shared.describe(),
                               /*flops=*/0);
    if (loop->hasAttr(kInterruptibleAttr))
      call->setAttr(kInterruptibleAttr, builder.getUnitAttr());
  }

private:
  struct Kernel {
    LaunchOp launch;
    func::FuncOp function;
    int64_t scratchBytes = 0;
    /// What lies behind that, in the symbols of `launch`.
    GrowingArena growing = {};
  };

  struct Tasks {
    int64_t count = 1;
    /// What multiplies that at run time, if anything.
    Value factor = nullptr;
  };

  /// Whether the tasks of a nest are those of `launch`. They are not in a
  /// block that runs on one thread, nor where another nest has to wait for
  /// them.
  static bool forksNest(LaunchOp launch) {
    auto parent = dyn_cast<LaunchOp>(launch->getParentOp());
    return (!parent || parent.getScaled()) && !launch.hasBlocks() &&
           collectNests(launch).size() == 1;
  }

  /// A nest with nothing to do has no task, so that it reads nothing ahead.
  static Tasks countTasks(ImplicitLocOpBuilder &b, LaunchOp launch,
                          function_ref<Value(BlockArgument)> getOperand) {
    if (!forksNest(launch))
      return {static_cast<int64_t>(launch.getBlocks()),
              launch.getScaled() ? getOperand(launch.getBody()->getArgument(1))
                                 : nullptr};
    NestOp nest = collectNests(launch).front();
    Grid grid(nest.getExtents(), nest.getTasksAttr());
    Tasks tasks{static_cast<int64_t>(nest.getOwners().value_or(1))};
    for (auto [loop, extent] : llvm::enumerate(nest.getExtents())) {
      if (extent.isStatic()) {
        tasks.count *= grid.getNumPieces(loop);
        continue;
      }
      if (loop >= nest.getNumParallel() && !isUpdate(nest))
        continue;
      Size steps = extent.substitute([&](Value symbol) {
        return Size({1, {getOperand(cast<BlockArgument>(symbol))}});
      });
      auto emit = [&](const Size &size) {
        return size.materialize(b, b.getLoc());
      };
      int64_t size = grid.getSize(loop);
      Value count = emit(grid.isCut(loop) ? steps + size - 1 : steps);
      Value pieces = grid.isCut(loop)
                         ? Value(arith::DivUIOp::create(b, count, emit(size)))
                         : arith::MinUIOp::create(b, count, emit(1));
      tasks.factor = tasks.factor
                         ? arith::MulIOp::create(b, tasks.factor, pieces)
                         : pieces;
    }
    return tasks;
  }

  /// The tasks of the longest step in the first block of `launch`.
  static Value countWidth(ImplicitLocOpBuilder &b, LaunchOp launch,
                          FirstBlock &first) {
    auto steps = llvm::to_vector(launch.getOps<LaunchOp>());
    LaunchOp longest = *llvm::max_element(steps, [](LaunchOp x, LaunchOp y) {
      return cost::countFlops(x) < cost::countFlops(y);
    });
    auto [count, factor] = countTasks(b, longest, [&](BlockArgument symbol) {
      return first(longest.getOperand(symbol.getArgNumber() - 1));
    });
    return (factor ? Size({count, {factor}}) : count)
        .materialize(b, b.getLoc());
  }

  Kernel findOrEmit(LaunchOp launch) {
    llvm::hash_code hash = llvm::hash_value(launch.getBlocks());
    launch.getRegion().walk([&](Operation *op) {
      hash = llvm::hash_combine(hash,
                                OperationEquivalence::computeHash(
                                    op, OperationEquivalence::ignoreHashValue,
                                    OperationEquivalence::ignoreHashValue,
                                    OperationEquivalence::IgnoreLocations));
    });
    for (Kernel &kernel : kernels[hash])
      if (kernel.launch.getBlocks() == launch.getBlocks() &&
          kernel.launch.getScaled() == launch.getScaled() &&
          forksNest(kernel.launch) == forksNest(launch) &&
          OperationEquivalence::isRegionEquivalentTo(
              &kernel.launch.getRegion(), &launch.getRegion(),
              OperationEquivalence::IgnoreLocations)) {
        LOG_AT(launch) << "reuses @" << kernel.function.getName();
        return kernel;
      }
    Kernel kernel = emit(launch);
    return kernels[hash].emplace_back(kernel);
  }

  /// Adds an empty kernel, and moves `builder` into it.
  func::FuncOp startKernel(ImplicitLocOpBuilder &builder, ValueRange operands) {
    SmallVector<Type> types = {
        builder.getIndexType(),
        MemRefType::get(ShapedType::kDynamic, builder.getI8Type())};
    for (Value operand : operands)
      types.push_back(getParameterType(operand.getType()));
    auto function = func::FuncOp::create(builder.getLoc(),
                                         "kernel." + llvm::utostr(nextNumber++),
                                         builder.getFunctionType(types, {}));
    function.setPrivate();
    symbols.insert(function);
    ++numEmitted;
    builder.setInsertionPointToStart(function.addEntryBlock());
    return function;
  }

  static void finishKernel(KernelFrame &frame, func::FuncOp function) {
    func::ReturnOp::create(frame.builder);
    function->setAttr(kScratchBytesAttr,
                      frame.builder.getI64IntegerAttr(frame.scratchBytes));
  }

  Kernel emit(LaunchOp launch) {
    ImplicitLocOpBuilder builder(launch.getLoc(), launch.getContext());
    Block::BlockArgListType operands =
        launch.getBody()->getArguments().drop_front();
    func::FuncOp function = startKernel(builder, operands);
    Value task = function.getArgument(0);
    KernelFrame frame{builder, forksNest(launch) ? task : Value(),
                      function.getArgument(1)};
    frame.values.map(launch.getBody()->getArgument(0), task);
    frame.values.map(operands, function.getArguments().drop_front(2));

    GrowingArena growing =
        placeBlockTensors(frame, launch, function.getArguments().drop_front(2));
    emitBody(frame, launch);
    finishKernel(frame, function);
    return {launch, function, frame.scratchBytes, std::move(growing)};
  }

  void emitBody(KernelFrame &frame, LaunchOp launch) {
    for (Operation &op : launch.getBody()->without_terminator()) {
      if (auto nest = dyn_cast<NestOp>(op)) {
        frame.builder.setLoc(nest.getLoc());
        if (nest.getTileAttr().getColumnLoop())
          emitInnerProducts(frame, nest);
        else if (nest.getProducts())
          emitContraction(frame, nest);
        else if (nest.getOwners())
          emitScatter(frame, nest);
        else if (nest.getOrdered() == 0 && nest.getTileAttr().getRowLoop())
          emitTransposingMap(frame, nest);
        else
          emitMap(frame, nest);
      } else if (auto step = dyn_cast<LaunchOp>(op)) {
        Values operands =
            llvm::map_to_vector(step.getOperands(), [&](Value operand) {
              return frame.values.lookup(operand);
            });
        emitCall(frame.builder, step, operands);
        frame.values.map(step.getResults(),
                         ArrayRef(operands).take_back(step.getNumResults()));
      } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
        frame.values.map(
            extract.getResult(),
            memref::LoadOp::create(
                frame.builder, frame.values.lookup(extract.getTensor()),
                frame.values.lookup(extract.getIndices().front())));
      } else if (!isa<tensor::EmptyOp>(op)) {
        frame.builder.clone(op, frame.values);
      }
    }
  }

  /// Gives scratch to the tensors that the steps of a block pass on. It lies
  /// behind what the steps need for themselves.
  GrowingArena placeBlockTensors(KernelFrame &frame, LaunchOp launch,
                                 ValueRange operands) {
    DenseMap<Operation *, int64_t> times;
    int64_t base = 0;
    for (auto [time, step] : llvm::enumerate(launch.getOps<LaunchOp>())) {
      times[step] = static_cast<int64_t>(time);
      base = std::max(base, findOrEmit(step).scratchBytes);
    }
    Arena arena;
    GrowingArena growing;
    SmallVector<tensor::EmptyOp> grown;
    for (LaunchOp step : launch.getOps<LaunchOp>()) {
      for (OpOperand &output : step.getOutputsMutable()) {
        auto empty = output.get().getDefiningOp<tensor::EmptyOp>();
        if (!empty)
          continue;
        Value final = getLastVersion(output);
        int64_t last = times[final.getDefiningOp()];
        for (Operation *user : final.getUsers())
          last = std::max(last, times[user]);
        RankedTensorType type = empty.getType();
        if (!type.hasStaticShape()) {
          std::optional<Growth> size =
              Growth::of(type.getElementType(), empty.getMixedSizes());
          assert(size && "no pass gives a block such a tensor");
          growing.add(*size, times[step], last);
          grown.push_back(empty);
          continue;
        }
        frame.values.map(
            empty,
            frame.viewScratch(
                type.getElementType(), type.getNumElements(),
                base + arena.allocate(countBytes(empty), times[step], last)));
      }
    }
    frame.scratchBytes = base + arena.getSize();
    if (grown.empty())
      return growing;

    ImplicitLocOpBuilder &b = frame.builder;
    FirstBlock first(b, launch, operands);
    Values offsets = growing.lay(b, frame.scratchBytes, first).offsets;
    // A kernel never asks for the length of a flat buffer.
    Value length = arith::ConstantIndexOp::create(b, 0);
    for (auto [empty, offset] : llvm::zip_equal(grown, offsets))
      frame.values.map(
          empty.getResult(),
          Value(memref::ViewOp::create(b, getParameterType(empty.getType()),
                                       frame.scratch, offset, length)));
    return growing;
  }

  SymbolTable symbols;
  std::unordered_map<size_t, SmallVector<Kernel, 1>> kernels;
  SmallVector<func::FuncOp> loopKernels;
  unsigned nextNumber = 0;
};
} // namespace

static LogicalResult emitPlainLoops(RewriterBase &rewriter,
                                    linalg::LinalgOp op) {
  rewriter.setInsertionPoint(op);
  // A size that is computed inside a loop or a branch is no affine symbol.
  bool isAffine = !op.hasDynamicShape() || isa<func::FuncOp>(op->getParentOp());
  if (!op.hasPureBufferSemantics() ||
      failed(isAffine ? linalg::linalgOpToAffineLoops(rewriter, op)
                      : linalg::linalgOpToLoops(rewriter, op)))
    return op.emitOpError("cannot be lowered to loops");
  rewriter.eraseOp(op);
  ++numPlain;
  return success();
}

namespace {
struct EmitKernelsPass : topos::impl::EmitKernelsPassBase<EmitKernelsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (NestOp nest : collectNests(module)) {
      if (!nest.isScheduled()) {
        nest.emitOpError("has no schedule; run --topos-schedule first");
        return signalPassFailure();
      }
      // The emitters trust it, and the verifier may be off.
      if (failed(verifySchedule(nest)))
        return signalPassFailure();
    }

    IRRewriter rewriter(module);
    // Upstream would lower a strided copy to a call of its runner library.
    module.walk([&](memref::CopyOp copy) {
      rewriter.setInsertionPoint(copy);
      if (isStrided(copy))
        rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                    copy.getTarget());
    });
    if (module
            .walk([&](linalg::LinalgOp op) {
              return WalkResult(emitPlainLoops(rewriter, op));
            })
            .wasInterrupted())
      return signalPassFailure();

    SmallVector<LaunchOp> launches;
    SmallVector<SharedLoop, 0> loops;
    module.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto launch = dyn_cast<LaunchOp>(op))
        launches.push_back(launch);
      else if (std::optional<SharedLoop> shared = SharedLoop::match(op))
        loops.push_back(std::move(*shared));
      else
        return WalkResult::advance();
      return WalkResult::skip();
    });
    KernelEmitter emitter(module);
    for (SharedLoop &shared : loops) {
      rewriter.setInsertionPoint(shared.loop);
      emitter.emitCall(rewriter, shared);
      shared.loop.erase();
    }
    for (LaunchOp launch : launches) {
      if (launch.getNumResults() != 0) {
        launch.emitOpError("has no buffers; run --topos-assign-buffers first");
        return signalPassFailure();
      }
      rewriter.setInsertionPoint(launch);
      emitter.emitCall(rewriter, launch, rebase(rewriter, launch));
    }
    for (LaunchOp launch : launches)
      launch.erase();
  }
};
} // namespace
