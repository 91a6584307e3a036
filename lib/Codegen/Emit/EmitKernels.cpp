//===- EmitKernels.cpp - Turns each kernel into a function ----------------===//

#include "topos/Codegen/Passes.h"

#include "Emit/Emitters.h"
#include "Kernel/Reduction.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"

#include <unordered_map>

namespace topos {
#define GEN_PASS_DEF_EMITKERNELSPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// What a profile says about a kernel
//===----------------------------------------------------------------------===//

static StringRef getKind(NestOp nest) {
  if (nest.getOrdered() == 0)
    return "map";
  if (isUpdate(nest))
    return "update";
  return isContraction(nest) ? "contraction" : "reduction";
}

static std::string describe(LaunchOp launch) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (launch.getBlocks() > 1)
    stream << launch.getBlocks() << " blocks of ";
  llvm::interleaveComma(launch.getOps<NestOp>(), stream, [&](NestOp nest) {
    stream << getKind(nest) << (nest.getNumLoops() == 0 ? "" : " ");
    llvm::interleave(nest.getExtents(), stream, "x");
  });
  return text;
}

static int64_t countFlops(LaunchOp launch) {
  uint64_t flops = 0;
  for (NestOp nest : launch.getOps<NestOp>()) {
    Variance variance(nest);
    for (Operation &op : *nest.getBody())
      if (isa<arith::ArithDialect, math::MathDialect>(op.getDialect()) &&
          op.getNumOperands() != 0 && isa<FloatType>(op.getResult(0).getType()))
        flops = llvm::SaturatingAdd<uint64_t>(
            flops, countPoints(nest.getExtents(),
                               variance.isInner(&op) ? ~LoopSet{}
                                                     : getParallelLoops(nest)));
  }
  return static_cast<int64_t>(flops * launch.getBlocks());
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static Type getParameterType(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor)
    return type;
  return MemRefType::get(tensor.hasStaticShape() ? tensor.getNumElements()
                                                 : ShapedType::kDynamic,
                         getStorageType(tensor.getElementType()));
}

static void emitNests(KernelFrame &frame, LaunchOp launch) {
  for (Operation &op : launch.getBody()->without_terminator()) {
    if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
      frame.values.map(empty,
                       frame.allocateScratch(empty.getType().getElementType(),
                                             empty.getType().getNumElements()));
      continue;
    }
    auto nest = dyn_cast<NestOp>(op);
    if (!nest) {
      frame.builder.clone(op, frame.values);
      continue;
    }
    frame.builder.setLoc(nest.getLoc());
    int64_t kept = frame.scratchInUse;
    if (failed(emitContraction(frame, nest)))
      emitMap(frame, nest);
    frame.scratchInUse = kept;
    for (auto [result, store] :
         llvm::zip_equal(nest.getResults(), nest.getStores()))
      frame.values.map(result, frame.values.lookup(store.getTensor()));
  }
}

namespace {
/// Emits kernels into a module, and equal ones only once.
class KernelEmitter {
public:
  KernelEmitter(ModuleOp module, const Target &target, Numerics numerics)
      : symbols(module), target(target), numerics(numerics) {}

  void emitCall(LaunchOp launch) {
    Kernel kernel = findOrEmit(launch);
    OpBuilder builder(launch);
    CallOp::create(builder, launch.getLoc(), kernel.function.getSymName(),
                   kernel.numTasks, launch.getOperands(), describe(launch),
                   countFlops(launch));
  }

private:
  struct Kernel {
    LaunchOp launch;
    func::FuncOp function;
    int64_t numTasks;
  };

  Kernel findOrEmit(LaunchOp launch) {
    llvm::hash_code hash = llvm::hash_value(launch.getBlocks());
    launch.getRegion().walk([&](Operation *op) {
      hash = llvm::hash_combine(hash,
                                OperationEquivalence::computeHash(
                                    op, OperationEquivalence::ignoreHashValue,
                                    OperationEquivalence::ignoreHashValue,
                                    OperationEquivalence::IgnoreLocations));
    });
    SmallVector<Kernel, 1> &candidates = kernels[hash];
    for (Kernel &kernel : candidates)
      if (kernel.launch.getBlocks() == launch.getBlocks() &&
          OperationEquivalence::isRegionEquivalentTo(
              &kernel.launch.getRegion(), &launch.getRegion(),
              OperationEquivalence::IgnoreLocations))
        return kernel;
    return candidates.emplace_back(emit(launch));
  }

  Kernel emit(LaunchOp launch) {
    ImplicitLocOpBuilder builder(launch.getLoc(), launch.getContext());
    Block::BlockArgListType operands =
        launch.getBody()->getArguments().drop_front();
    SmallVector<Type> types = {
        builder.getIndexType(),
        MemRefType::get(ShapedType::kDynamic, builder.getI8Type())};
    for (Value operand : operands)
      types.push_back(getParameterType(operand.getType()));
    auto function = func::FuncOp::create(launch.getLoc(),
                                         "kernel." + llvm::utostr(numKernels++),
                                         builder.getFunctionType(types, {}));
    function.setPrivate();
    symbols.insert(function);
    builder.setInsertionPointToStart(function.addEntryBlock());

    bool isBlocked = launch.getBlocks() > 1;
    Value task = function.getArgument(0);
    KernelFrame frame{builder, target, numerics, isBlocked ? Value() : task,
                      function.getArgument(1)};
    frame.values.map(launch.getBody()->getArgument(0), task);
    frame.values.map(operands, function.getArguments().drop_front(2));
    emitNests(frame, launch);
    func::ReturnOp::create(builder);
    function->setAttr(kScratchBytesAttr,
                      builder.getI64IntegerAttr(frame.scratchBytes));
    return {launch, function,
            isBlocked ? static_cast<int64_t>(launch.getBlocks())
                      : frame.numTasks};
  }

  SymbolTable symbols;
  const Target &target;
  Numerics numerics;
  std::unordered_map<size_t, SmallVector<Kernel, 1>> kernels;
  unsigned numKernels = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// What no emitter takes
//===----------------------------------------------------------------------===//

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
  return success();
}

/// Upstream would lower a strided copy to a call of its runner library.
static void expandStridedCopy(RewriterBase &rewriter, memref::CopyOp copy) {
  if (llvm::all_of(copy.getOperandTypes(), [](Type type) {
        auto buffer = dyn_cast<MemRefType>(type);
        return !buffer || buffer.getLayout().isIdentity();
      }))
    return;
  rewriter.setInsertionPoint(copy);
  rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                              copy.getTarget());
}

namespace {
struct EmitKernelsPass : topos::impl::EmitKernelsPassBase<EmitKernelsPass> {
  using EmitKernelsPassBase::EmitKernelsPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry
        .insert<affine::AffineDialect, arith::ArithDialect,
                linalg::LinalgDialect, math::MathDialect, memref::MemRefDialect,
                scf::SCFDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<Target> target = Target::get(cpu, triple);
    if (!target) {
      emitError(module.getLoc(), llvm::toString(target.takeError()));
      return signalPassFailure();
    }

    IRRewriter rewriter(module);
    module.walk(
        [&](memref::CopyOp copy) { expandStridedCopy(rewriter, copy); });
    if (module
            .walk([&](linalg::LinalgOp op) {
              return WalkResult(emitPlainLoops(rewriter, op));
            })
            .wasInterrupted())
      return signalPassFailure();

    SmallVector<LaunchOp> launches;
    module.walk([&](LaunchOp launch) { launches.push_back(launch); });
    KernelEmitter emitter(module, *target, numerics);
    for (LaunchOp launch : launches) {
      if (launch.getNumResults() != 0) {
        launch.emitOpError("has no buffers; run --topos-assign-buffers first");
        return signalPassFailure();
      }
      emitter.emitCall(launch);
    }
    for (LaunchOp launch : launches)
      launch.erase();
  }
};
} // namespace
