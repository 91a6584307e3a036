//===- AssignBuffers.cpp - From tensors to buffers ------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Buffers/Carries.h"
#include "Codegen/Buffers/Destinations.h"
#include "Codegen/Buffers/Dynamic/DynamicResults.h"
#include "Codegen/Buffers/Dynamic/Factors.h"
#include "Codegen/Buffers/InPlace.h"
#include "Codegen/Buffers/NativeCalls.h"
#include "Codegen/CostModel.h"
#include "Codegen/IR/Slice.h"

#include "mlir/Dialect/Bufferization/Transforms/Bufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#define DEBUG_TYPE "topos-assign-buffers"

ALWAYS_ENABLED_STATISTIC(numInPlace,
                         "Donated arguments that may be written at once");

namespace topos {
#define GEN_PASS_DEF_ASSIGNBUFFERSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

static MemRefType getBufferType(Type type) {
  if (auto shaped = dyn_cast<ShapedType>(type);
      shaped && !isa<VectorType>(type))
    return MemRefType::get(shaped.getShape(), shaped.getElementType());
  return MemRefType::get({}, type);
}

//===----------------------------------------------------------------------===//
// Run-time checks
//===----------------------------------------------------------------------===//

/// Moves the checks that need no kernel's result ahead of all kernels, and
/// returns the last op of `block` that can fail, or null.
static Operation *hoistChecks(Block &block) {
  auto launches = block.getOps<LaunchOp>();
  Operation *barrier = launches.empty() ? nullptr : *launches.begin();
  // `isBeforeInBlock` would number the whole block anew after each move.
  DenseMap<Operation *, int64_t> positions;
  for (auto [position, op] : llvm::enumerate(block))
    positions[&op] = static_cast<int64_t>(position);
  auto isBefore = [&](Operation *a, Operation *b) {
    return positions.at(a) < positions.at(b);
  };

  Operation *last = nullptr;
  for (Operation &check : llvm::make_early_inc_range(block)) {
    if (!holds<cf::AssertOp>(&check))
      continue;
    last = &check;
    if (!barrier || !isBefore(barrier, &check))
      continue;

    bool isMovable = check.getNumResults() == 0;
    SetVector<Operation *> slice =
        getSlice(&check, [&](OpOperand &use) -> Operation * {
          isMovable &= !isa<BaseMemRefType>(use.get().getType());
          Operation *op = use.get().getDefiningOp();
          if (!isMovable || !op || isBefore(op, barrier))
            return nullptr;
          isMovable = !isa<LaunchOp>(op) && isMemoryEffectFree(op);
          return op;
        });
    // Checks keep their order, so that the first to fail stays the same.
    if (!isMovable) {
      barrier = check.getNextNode();
      continue;
    }
    SmallVector<Operation *> ops = slice.takeVector();
    llvm::sort(ops, isBefore);
    for (Operation *op : ops) {
      if (op == barrier)
        barrier = op->getNextNode();
      else
        op->moveBefore(barrier);
      positions[op] = -1;
    }
  }
  return last;
}

/// Whether an op up to `check` may write to the storage of `tensor`.
static bool mayBeWrittenBefore(Value tensor, Operation *check) {
  return check && llvm::any_of(tensor.getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           auto launch = dyn_cast<LaunchOp>(user);
           if (isa<tensor::ExtractOp, tensor::DimOp>(user) ||
               (launch && !launch.isDpsInit(&use)))
             return false;
           if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                   tensor::ExtractSliceOp>(user))
             return mayBeWrittenBefore(user->getResult(0), check);
           // Any other op may give an alias, through which a later op writes.
           user = check->getBlock()->findAncestorOpInBlock(*user);
           return !check->isBeforeInBlock(user);
         });
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

/// Bufferization asks a linalg op for the extents of a result, and gets those
/// that its loops reach. A cast makes it ask the buffer instead.
static void hidePartialWrites(linalg::LinalgOp op) {
  OpBuilder builder(op.getContext());
  builder.setInsertionPointAfter(op);
  for (OpResult result : op->getResults()) {
    if (cast<ShapedType>(result.getType()).hasStaticShape() ||
        op.getIndexingMapMatchingResult(result).isProjectedPermutation())
      continue;
    auto whole =
        tensor::CastOp::create(builder, op.getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(whole, whole);
  }
}

/// Bufferization takes a write at the origin to replace the whole tensor, if
/// the vector is as long as the leading axes, whatever its own axes and its
/// mask. A sum of zeros hides the origin.
static void hideOrigin(vector::TransferWriteOp op) {
  if (op.getTransferRank() == op.getIndices().size() && !op.getMask())
    return;
  OpBuilder builder(op);
  OpOperand &first = op.getIndicesMutable()[0];
  if (isZeroInteger(first.get()))
    first.set(
        arith::AddIOp::create(builder, op.getLoc(), first.get(), first.get()));
}

/// Makes each buffer on the stack an ordinary temporary, since a large one, or
/// one in a loop, would overflow it.
static void moveOffStack(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (auto buffer = dyn_cast<memref::AllocaOp>(op)) {
      rewriter.replaceOpWithNewOp<memref::AllocOp>(op, buffer.getType(),
                                                   buffer.getDynamicSizes(),
                                                   buffer.getSymbolOperands());
    } else if (auto scope = dyn_cast<memref::AllocaScopeOp>(op)) {
      Operation *exit = scope.getBody()->getTerminator();
      rewriter.inlineBlockBefore(scope.getBody(), op);
      rewriter.replaceOp(op, exit->getOperands());
      rewriter.eraseOp(exit);
    }
  });
}

/// Upstream frees the temporaries of a function only if it frees nothing by
/// itself. So it gets all of them, unless a callee may hand it a buffer.
static void takeOverReleases(func::FuncOp function) {
  WalkResult search = function.walk([](func::CallOp call) -> WalkResult {
    return failure(
        llvm::any_of(call.getResultTypes(), llvm::IsaPred<BaseMemRefType>));
  });
  if (!search.wasInterrupted())
    function.walk([](memref::DeallocOp op) { op.erase(); });
}

/// A partly bufferized module has tensors of buffers that others may still see,
/// which upstream's analysis refuses. Each gets a copy to itself.
static void restrictToCopy(bufferization::ToTensorOp op) {
  if (op.getRestrict() || !isa<MemRefType>(op.getBuffer().getType()))
    return;
  OpBuilder builder(op);
  op.getBufferMutable().set(cloneBuffer(builder, op.getLoc(), op.getBuffer()));
  op.setRestrict(true);
  op.setWritable(true);
}

namespace {
/// Bufferizes one function, whose results go to its caller's buffers.
class FunctionBufferizer {
public:
  FunctionBufferizer(func::FuncOp function, bool interruptible)
      : function(function), builder(function.getLoc(), function),
        interruptible(interruptible),
        cameWithPromises(
            holds<bufferization::ToTensorOp, bufferization::ToBufferOp,
                  bufferization::MaterializeInDestinationOp>(function)) {}

  LogicalResult run(bufferization::BufferizationState &state) {
    if (failed(checkSignature()) ||
        failed(bufferizeNativeCalls(function, state.getSymbolTables())))
      return failure();
    moveOffStack(function);
    takeOverReleases(function);
    function.walk(restrictToCopy);
    Block &body = function.front();
    lastCheck = hoistChecks(body);
    for (Operation &op : body)
      if (interruptible && (!lastCheck || lastCheck->isBeforeInBlock(&op)) &&
          cost::isWorthInterrupting(&op))
        lastCheck = &op;
    convertArguments();
    convertResults();

    Carries carries(function);
    function.walk(hidePartialWrites);
    function.walk(hideOrigin);
    if (failed(bufferize(carries, state)))
      return failure();
    carries.pin();
    deliverResults();
    traceExtents(function);
    return success();
  }

private:
  LogicalResult checkSignature() {
    if (!function.getBody().hasOneBlock())
      return function.emitError("cannot compile unstructured control flow; "
                                "raise it with --lift-cf-to-scf");
    for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                              function.getResultTypes())) {
      auto buffer = dyn_cast<MemRefType>(type);
      bool isRanked = isa<RankedTensorType>(type) ||
                      (buffer && buffer.getLayout().isIdentity());
      if (!(isRanked ? getElementTypeOrSelf(type) : type).isIntOrIndexOrFloat())
        return function.emitError("cannot pass a value of type ")
               << type << " to or from a compiled function";
    }
    return success();
  }

  Value wrapInTensor(Value buffer, Type type) {
    builder.setInsertionPointToStart(&function.front());
    return bufferization::ToTensorOp::create(builder, type, buffer,
                                             /*restrict=*/true);
  }

  static void makeWritable(Value tensor) {
    tensor.getDefiningOp<bufferization::ToTensorOp>().setWritable(true);
  }

  void convertArguments() {
    for (BlockArgument argument : function.getArguments()) {
      Type type = argument.getType();
      tensors.emplace_back();
      if (!isa<TensorType>(type))
        continue;
      argument.setType(getBufferType(type));
      tensors.back() = wrapInTensor(argument, type);
      argument.replaceAllUsesExcept(tensors.back(),
                                    tensors.back().getDefiningOp());
    }
  }

  /// Picks each result's buffer, and makes the function return buffers for now.
  void convertResults() {
    Block &body = function.front();
    Operation *terminator = body.getTerminator();
    for (auto [index, operand] : llvm::enumerate(terminator->getOpOperands())) {
      Value value = operand.get();
      MemRefType type = getBufferType(value.getType());
      bool isTensor = isa<TensorType>(value.getType());
      auto inPlace = function.getResultAttrOfType<IntegerAttr>(
          index, topos::attr::kInPlace);
      if (inPlace && tensors[inPlace.getInt()]) {
        Value donated = tensors[inPlace.getInt()];
        targets.push_back(body.getArgument(inPlace.getInt()));
        // A failed check must leave the argument as it was.
        if (mayBeWrittenBefore(donated, lastCheck)) {
          LOG_AT(lastCheck) << "may fail, so result " << index << " is copied";
        } else {
          ++numInPlace;
          makeWritable(donated);
          computeInto(value, donated, lastCheck);
        }
      } else if (type.hasStaticShape()) {
        targets.push_back(body.addArgument(type, value.getLoc()));
        if (isTensor) {
          Value destination = wrapInTensor(targets.back(), value.getType());
          makeWritable(destination);
          computeInto(value, destination);
        }
      } else {
        targets.emplace_back();
      }
    }
    builder.setInsertionPoint(terminator);
    for (OpOperand &operand : terminator->getOpOperands())
      if (isa<TensorType>(operand.get().getType()))
        operand.set(bufferization::ToBufferOp::create(
            builder, getBufferType(operand.get().getType()), operand.get(),
            /*read_only=*/true));
  }

  LogicalResult bufferize(Carries &carries,
                          bufferization::BufferizationState &state) {
    bufferization::OneShotBufferizationOptions options;
    options.allowReturnAllocsFromLoops = true;
    options.unknownTypeConverterFn = [](TensorType type, Attribute space,
                                        const auto &) {
      return bufferization::getMemRefTypeWithStaticIdentityLayout(type, space);
    };
    options.opFilter.denyOperation([](Operation *op) {
      return isa<func::FuncOp, func::ReturnOp>(op) ||
             op->getParentOfType<LaunchOp>();
    });
    // Nests are left as they are. Other leftovers are reported below.
    options.allowUnknownOps = true;
    bufferization::OneShotAnalysisState analysis(function, options);
    if (failed(cameWithPromises ? bufferization::analyzeOp(function, analysis)
                                : analyzeInPlace(function, analysis)) ||
        failed(carries.insertCopies(analysis, state)) ||
        failed(bufferization::bufferizeOp(function, options, state)))
      return failure();

    WalkResult result = function.walk<WalkOrder::PreOrder>([](Operation *op) {
      if (isa<LaunchOp, bufferization::ToTensorOp, bufferization::ToBufferOp>(
              op))
        return WalkResult::skip();
      if (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) &&
          llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
        return WalkResult::advance();
      op->emitOpError("cannot be compiled: it has no lowering on buffers");
      return WalkResult::interrupt();
    });
    return failure(result.wasInterrupted());
  }

  /// Copies what is not in its place yet, and sets the final signature.
  void deliverResults() {
    Block &body = function.front();
    Operation *terminator = body.getTerminator();
    SmallVector<OpOperand *> dynamic;
    for (auto [operand, target] :
         llvm::zip_equal(terminator->getOpOperands(), targets))
      if (!target)
        dynamic.push_back(&operand);
    ownResults(dynamic);

    builder.setInsertionPoint(terminator);
    SmallVector<DictionaryAttr> argumentAttrs;
    function.getAllArgAttrs(argumentAttrs);
    SmallVector<BufferCopy> copies;
    SmallVector<Value> returned;
    SmallVector<int64_t> returnedIndices;
    for (auto [index, value, target] :
         llvm::enumerate(terminator->getOperands(), targets)) {
      if (!target) {
        returned.push_back(value);
        returnedIndices.push_back(index);
        continue;
      }
      if (isa<MemRefType>(value.getType()))
        copies.push_back({value, target});
      else
        memref::StoreOp::create(builder, value, target);
      if (cast<BlockArgument>(target).getArgNumber() >= tensors.size())
        argumentAttrs.push_back(builder.getDictionaryAttr(
            {{kResultAttr, builder.getI64IntegerAttr(index)}}));
    }
    emitSimultaneousCopies(builder, builder.getLoc(), copies);
    terminator->setOperands(returned);

    // Their attributes describe tensors, which the arguments no longer are.
    std::fill_n(argumentAttrs.begin(), tensors.size(),
                builder.getDictionaryAttr({}));
    function.removeResAttrsAttr();
    function.setFunctionType(builder.getFunctionType(
        body.getArgumentTypes(), terminator->getOperandTypes()));
    function.setAllArgAttrs(argumentAttrs);
    if (!returned.empty())
      function->setAttr(kReturnedAttr,
                        builder.getDenseI64ArrayAttr(returnedIndices));
  }

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  bool interruptible;
  /// Only upstream's whole analysis checks what these ops say about buffers.
  bool cameWithPromises;
  Operation *lastCheck = nullptr;
  /// For each argument, its contents as a tensor, or null if it was none.
  SmallVector<Value> tensors;
  /// For each result, the buffer that gets it, or null if its size is dynamic.
  SmallVector<Value> targets;
};

struct AssignBuffersPass
    : topos::impl::AssignBuffersPassBase<AssignBuffersPass> {
  using AssignBuffersPassBase::AssignBuffersPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    AssignBuffersPassBase::getDependentDialects(registry);
    registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect>();
  }

  void runOnOperation() override {
    bufferization::BufferizationState state;
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (function.isDeclaration())
        bufferizeDeclaration(function);
      else if (failed(FunctionBufferizer(function, interruptible).run(state)))
        return signalPassFailure();
  }
};
} // namespace
