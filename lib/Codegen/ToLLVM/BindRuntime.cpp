//===- BindRuntime.cpp - Gives functions the runtime's conventions --------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Slice.h"
#include "Codegen/ToLLVM/Measure.h"
#include "Codegen/ToLLVM/RuntimeBuilder.h"
#include "Support/Extents.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#define DEBUG_TYPE "topos-bind-runtime"

ALWAYS_ENABLED_STATISTIC(numForks, "Calls that fork the threads");

namespace topos {
#define GEN_PASS_DEF_BINDRUNTIMEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// Replaces the arguments of `function` with ones of `types`. `unpack` computes
/// each old argument from the new ones.
static void
changeArguments(RuntimeBuilder &builder, func::FuncOp function, TypeRange types,
                function_ref<Value(BlockArgument, ValueRange)> unpack) {
  Block &body = function.front();
  unsigned numOld = body.getNumArguments();
  body.addArguments(types,
                    SmallVector<Location>(types.size(), function.getLoc()));
  builder.setLoc(function.getLoc());
  builder.setInsertionPointToStart(&body);
  for (BlockArgument old : body.getArguments().take_front(numOld))
    if (!old.use_empty())
      old.replaceAllUsesWith(
          unpack(old, body.getArguments().drop_front(numOld)));
  body.eraseArguments(0, numOld);
  function.removeArgAttrsAttr();
  function.setFunctionType(builder.getFunctionType(types, {}));
  function.setPrivate();
  function->setAttr("llvm.linkage", builder.getAttr<LLVM::LinkageAttr>(
                                        LLVM::Linkage::Internal));
}

namespace {
/// Room on the stack for the operands of any call in one function.
class Closure {
public:
  Closure() = default;
  Closure(RuntimeBuilder &builder, func::FuncOp function) {
    int64_t count = 0;
    function.walk([&](CallOp call) {
      count = std::max<int64_t>(count, llvm::range_size(call.getInputs()) +
                                           (call.getWidth() != nullptr));
    });
    if (count == 0)
      return;
    slots.push_back(LLVM::AllocaOp::create(builder, builder.getPointerType(),
                                           builder.getI64Type(),
                                           builder.getInteger(count)));
    for (int64_t slot : llvm::seq<int64_t>(1, count))
      slots.push_back(builder.getSlot(slots.front(), slot));
  }

  /// Where a kernel whose steps may fork finds the `topos_call`.
  Value getSlotBehind(CallOp call) const {
    return slots[call.getInputs().size()];
  }
  Value getAddress() const { return slots.empty() ? nullptr : slots.front(); }

  /// Stores the operands of `call`, and returns its kernel.
  func::FuncOp fill(RuntimeBuilder &builder, CallOp call) const {
    for (auto [operand, slot] : llvm::zip(call.getInputs(), slots))
      builder.storeScalar(isa<MemRefType>(operand.getType())
                              ? builder.getData(operand)
                              : operand,
                          slot);
    return builder.getSymbols().lookup<func::FuncOp>(call.getCallee());
  }

private:
  SmallVector<Value> slots;
};
} // namespace

static Value toInteger(RuntimeBuilder &builder, Value value) {
  if (value.getType().isIndex())
    return arith::IndexCastOp::create(builder, builder.getI64Type(), value);
  if (value.getType().getIntOrFloatBitWidth() < 64)
    return arith::ExtSIOp::create(builder, builder.getI64Type(), value);
  if (value.getType().getIntOrFloatBitWidth() > 64)
    return arith::TruncIOp::create(builder, builder.getI64Type(), value);
  return value;
}

static bool hasOneTask(CallOp call) {
  return call.getTasks() == 1 && !call.getFactor();
}

static Value countTasks(RuntimeBuilder &builder, CallOp call) {
  Value count = builder.getInteger(static_cast<int64_t>(call.getTasks()));
  if (Value factor = call.getFactor())
    return arith::MulIOp::create(builder, count, toInteger(builder, factor));
  return count;
}

/// Makes `kernel` a `topos_task`, whose closure has a slot for each operand.
static void bindKernel(RuntimeBuilder &builder, func::FuncOp kernel) {
  Type pointer = builder.getPointerType();
  int64_t numOperands = kernel.getNumArguments() - 2;
  auto unpack = [&](BlockArgument old, ValueRange arguments) -> Value {
    if (old.getArgNumber() == 0)
      return arith::IndexCastOp::create(builder, old.getType(), arguments[1]);
    Value data = arguments[2];
    auto type = dyn_cast<MemRefType>(old.getType());
    if (old.getArgNumber() >= 2) {
      int64_t slot = old.getArgNumber() - 2;
      if (type && type.hasStaticShape())
        return builder.loadBuffer(type, arguments[0], slot);
      data = builder.loadScalar(type ? pointer : old.getType(),
                                builder.getSlot(arguments[0], slot));
    }
    if (!type)
      return data;
    // A kernel never asks for the length of a flat buffer.
    SmallVector<Value> extents;
    if (!type.hasStaticShape())
      extents.push_back(arith::ConstantIndexOp::create(builder, 0));
    return builder.createBuffer(type, data, extents);
  };
  changeArguments(builder, kernel, {pointer, builder.getI64Type(), pointer},
                  unpack);
  kernel->setAttr("passthrough",
                  builder.getStrArrayAttr({"noinline", "nounwind"}));

  Closure closure(builder, kernel);
  kernel.walk([&](CallOp step) {
    builder.setInsertionPoint(step);
    func::FuncOp callee = closure.fill(builder, step);
    Value scratch = kernel.getArgument(2);
    if (hasOneTask(step)) {
      func::CallOp::create(
          builder, step.getLoc(), callee.getSymName(), TypeRange(),
          ValueRange{closure.getAddress(), builder.getInteger(0), scratch});
    } else {
      Value call = builder.loadScalar(
          pointer, builder.getSlot(kernel.getArgument(0), numOperands));
      builder.callRuntime("run_step", {call, builder.getAddress(callee),
                                       closure.getAddress(),
                                       countTasks(builder, step), scratch});
    }
    step.erase();
  });
}

static bool isSpend(Operation *op) {
  auto call = dyn_cast<func::CallOp>(op);
  return call && call.getCallee() == kSpendFunction;
}

namespace {
/// Turns one public function into the entry of a `topos_program`.
class EntryBinder {
public:
  /// `measure` is that of the program, or null.
  EntryBinder(RuntimeBuilder &builder, func::FuncOp function, bool profile,
              LLVM::GlobalOp measure = {})
      : builder(builder), function(function), profile(profile),
        measure(measure) {}

  LLVM::GlobalOp run(bool usesMatrices) {
    std::string name = function.getSymName().str();
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) {
      if (isa<CallOp, ReserveOp, cf::AssertOp, memref::AllocOp,
              memref::DeallocOp, func::ReturnOp>(op) ||
          isSpend(op))
        ops.push_back(op);
    });

    unpackBuffers();
    if (measure)
      findResultSlots();
    closure = Closure(builder, function);
    if (llvm::any_of(ops, isSpend)) {
      fuel =
          LLVM::AllocaOp::create(builder, builder.getPointerType(),
                                 builder.getI64Type(), builder.getInteger(1));
      refuel();
    }
    if (usesMatrices)
      callOrReturn("request_matrices", getCall());
    // The last comes first, since a way out moves all that follows it to a new
    // block.
    numKernels = llvm::count_if(ops, llvm::IsaPred<CallOp>);
    for (Operation *op : llvm::reverse(ops)) {
      builder.setLoc(op->getLoc());
      builder.setInsertionPoint(op);
      llvm::TypeSwitch<Operation *>(op)
          .Case<CallOp, ReserveOp, cf::AssertOp, memref::AllocOp,
                memref::DeallocOp, func::CallOp, func::ReturnOp>(
              [&](auto known) { lower(known); });
      op->erase();
    }
    std::reverse(kernels.begin(), kernels.end());
    function->removeAttr(kReturnedAttr);

    // The plain name might be that of a function in the C library.
    builder.getSymbols().remove(function);
    function.setSymName(name + ".entry");
    builder.getSymbols().insert(function);
    return builder.defineProgram(name + ".program", function, workspaceBytes,
                                 scratchBytes, kernels, measure);
  }

private:
  Value getBuffers() { return function.getArgument(0); }
  Value getScratch() { return function.getArgument(2); }
  Value getCall() { return function.getArgument(3); }

  Value loadPointer(Value base, int64_t slot) {
    return builder.loadScalar(builder.getPointerType(),
                              builder.getSlot(base, slot));
  }

  void unpackBuffers() {
    for (unsigned index : llvm::seq(function.getNumArguments())) {
      if (function.getArgAttr(index, kWorkspaceAttr))
        workspaceBytes = cast<MemRefType>(function.getArgumentTypes()[index])
                             .getNumElements();
      else if (!function.getArgAttr(index, kResultAttr))
        ++numArguments;
    }
    auto unpack = [&](BlockArgument old, ValueRange arguments) {
      int64_t slot = old.getArgNumber();
      auto type = dyn_cast<MemRefType>(old.getType());
      if (function.getArgAttr(slot, kWorkspaceAttr))
        return builder.createBuffer(type, arguments[1]);
      if (auto result =
              function.getArgAttrOfType<IntegerAttr>(slot, kResultAttr))
        slot = numArguments + result.getInt();
      if (type && type.hasStaticShape())
        return builder.loadBuffer(type, arguments[0], slot);
      Value data = loadPointer(arguments[0], slot);
      if (!type)
        return builder.loadScalar(old.getType(), data);
      SmallVector<Value> extents;
      for (int64_t axis : llvm::seq(type.getRank()))
        if (type.isDynamicDim(axis))
          extents.push_back(builder.loadScalar(
              builder.getIndexType(), builder.getSlot(data, 1 + axis)));
      return builder.createBuffer(type, loadPointer(data, 0), extents);
    };
    changeArguments(builder, function,
                    SmallVector<Type>(4, builder.getPointerType()), unpack);
  }

  /// The caller has measured the results, so none needs to be returned.
  void findResultSlots() {
    auto indices = function->getAttrOfType<DenseI64ArrayAttr>(kReturnedAttr);
    for (auto exit : function.getOps<func::ReturnOp>()) {
      for (auto [position, buffer] : llvm::enumerate(exit.getOperands()))
        resultSlots[buffer] = numArguments + indices[position];
      exit.getOperandsMutable().clear();
    }
  }

  /// Continues if `condition` holds, and else runs `report` and returns.
  void returnUnless(Value condition, function_ref<void()> report) {
    Block *current = builder.getBlock();
    Block *rest = current->splitBlock(builder.getInsertionPoint());
    Block *failed = builder.createBlock(&function.getBody(), function.end());
    report();
    func::ReturnOp::create(builder);
    builder.setInsertionPointToEnd(current);
    cf::CondBranchOp::create(builder, condition, rest, failed);
    builder.setInsertionPointToStart(rest);
  }

  /// Calls a service of the runtime, and returns if that gives a failure.
  void callOrReturn(StringRef name, ValueRange arguments) {
    Value status = builder.callRuntime(name, arguments, builder.getI32Type());
    returnUnless(LLVM::ICmpOp::create(
                     builder, LLVM::ICmpPredicate::eq, status,
                     LLVM::ConstantOp::create(builder, status.getType(), 0)),
                 [] {});
  }

  void refuel() {
    builder.storeScalar(builder.getInteger(cost::kCyclesPerPoll - 1), fuel);
  }

  /// All but one trip in thousands pay a subtraction and a branch.
  void lower(func::CallOp spend) {
    Value left = arith::SubIOp::create(
        builder, builder.loadScalar(builder.getI64Type(), fuel),
        spend.getOperand(0));
    builder.storeScalar(left, fuel);
    Value isEmpty = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                          left, builder.getInteger(0));
    Block *current = builder.getBlock();
    Block *rest = current->splitBlock(spend);
    Block *poll = builder.createBlock(&function.getBody(), function.end());
    refuel();
    callOrReturn("poll", getCall());
    cf::BranchOp::create(builder, rest);
    builder.setInsertionPointToEnd(current);
    cf::CondBranchOp::create(builder, isEmpty, poll, rest)
        .setBranchWeights(ArrayRef<int32_t>{1, cost::kNearlyAlways});
  }

  void lower(CallOp call) {
    func::FuncOp kernel = closure.fill(builder, call);
    scratchBytes = std::max(
        scratchBytes,
        kernel->getAttrOfType<IntegerAttr>(kScratchBytesAttr).getInt());

    int64_t number = --numKernels;
    auto mark = [&](StringRef event) {
      if (profile)
        builder.callRuntime(event, {getCall(), builder.getInteger(number)});
    };
    auto describeTasks = [&]() -> SmallVector<Value> {
      return {getCall(), builder.getAddress(kernel), closure.getAddress(),
              countTasks(builder, call)};
    };
    LOG_AT(call) << "@" << call.getCallee() << " has " << call.getTasks()
                 << " tasks";
    numForks += !hasOneTask(call);
    mark("kernel_begin");
    if (call.getScratch() || call.getWidth())
      runBlocks(call, describeTasks());
    else if (hasOneTask(call))
      func::CallOp::create(builder, kernel,
                           ValueRange{closure.getAddress(),
                                      builder.getInteger(0), getScratch()});
    else if (call->hasAttr(kInterruptibleAttr))
      callOrReturn("parallel_for_polling", describeTasks());
    else
      builder.callRuntime("parallel_for", describeTasks());
    mark("kernel_end");
    if (profile)
      kernels.push_back(
          {call.getDescription().str(),
           StringRef(topos::describeLocation(call.getLoc())).rtrim(": ").str(),
           static_cast<int64_t>(call.getFlops())});
  }

  void runBlocks(CallOp call, SmallVector<Value> arguments) {
    if (call.getWidth())
      builder.storeScalar(getCall(), closure.getSlotBehind(call));
    for (Value number : {Value(call.getScratch()), Value(call.getWidth())})
      arguments.push_back(number ? toInteger(number) : builder.getInteger(0));
    arguments.push_back(builder.getInteger(call->hasAttr(kInterruptibleAttr)));
    callOrReturn("run_blocks", arguments);
  }

  Value toInteger(Value value) { return ::toInteger(builder, value); }

  void lower(cf::AssertOp check) {
    returnUnless(check.getArg(), [&] {
      // The message may show the left side of the comparison that failed.
      auto comparison = check.getArg().getDefiningOp<arith::CmpIOp>();
      Value shown = comparison ? comparison.getLhs() : builder.getInteger(0);
      StringRef message = check.getMsg();
      bool showsBoth = comparison && message.consume_back(topos::kRightSide);
      SmallVector<Value> arguments = {getCall(), builder.getString(message),
                                      toInteger(shown)};
      if (showsBoth)
        arguments.push_back(toInteger(comparison.getRhs()));
      builder.callRuntime(showsBoth ? "fail_unequal" : "fail", arguments);
    });
  }

  void lower(memref::AllocOp alloc) {
    if (auto slot = resultSlots.find(alloc); slot != resultSlots.end())
      return alloc.replaceAllUsesWith(builder.createBuffer(
          alloc.getType(), loadPointer(getBuffers(), slot->second),
          alloc.getDynamicSizes()));

    // A size that overflows becomes -1, which the runtime refuses.
    Value bytes =
        builder.getInteger(getStorageBytes(alloc.getType().getElementType()));
    Value zero = builder.getInteger(0), overflow = zero;
    for (OpFoldResult extent : alloc.getMixedSizes()) {
      auto product = arith::MulUIExtendedOp::create(
          builder, bytes,
          isa<Value>(extent)
              ? toInteger(cast<Value>(extent))
              : builder.getInteger(
                    cast<IntegerAttr>(cast<Attribute>(extent)).getInt()));
      bytes = product.getLow();
      // An empty buffer may have any other extents.
      overflow = arith::SelectOp::create(
          builder,
          arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                product.getRhs(), zero),
          zero, arith::OrIOp::create(builder, overflow, product.getHigh()));
    }
    bytes = arith::SelectOp::create(
        builder,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, overflow,
                              zero),
        bytes, builder.getInteger(-1));

    alloc.replaceAllUsesWith(
        builder.createBuffer(alloc.getType(), obtainMemory("allocate", bytes),
                             alloc.getDynamicSizes()));
  }

  void lower(ReserveOp op) {
    Value data = obtainMemory("reserve", toInteger(op.getBytes()));
    op.replaceAllUsesWith(
        builder.createBuffer(op.getType(), data, op.getBytes()));
  }

  /// Calls a service of the runtime, and returns if that gives null.
  Value obtainMemory(StringRef name, Value bytes) {
    Type pointer = builder.getPointerType();
    Value data = builder.callRuntime(name, {getCall(), bytes}, pointer);
    returnUnless(LLVM::ICmpOp::create(builder, LLVM::ICmpPredicate::ne, data,
                                      LLVM::ZeroOp::create(builder, pointer)),
                 [] {});
    return data;
  }

  void lower(memref::DeallocOp dealloc) {
    builder.callRuntime("release",
                        {getCall(), builder.getBase(dealloc.getMemref())});
  }

  void lower(func::ReturnOp op) {
    auto indices = function->getAttrOfType<DenseI64ArrayAttr>(kReturnedAttr);
    for (auto [position, buffer] : llvm::enumerate(op.getOperands())) {
      Value descriptor =
          loadPointer(getBuffers(), numArguments + indices[position]);
      builder.storeScalar(builder.getBase(buffer), descriptor);
      for (int64_t axis :
           llvm::seq(cast<MemRefType>(buffer.getType()).getRank()))
        builder.storeScalar(memref::DimOp::create(builder, buffer, axis),
                            builder.getSlot(descriptor, 1 + axis));
    }
    func::ReturnOp::create(builder);
  }

  RuntimeBuilder &builder;
  func::FuncOp function;
  bool profile;
  LLVM::GlobalOp measure;
  /// The allocations that the caller's buffers stand in for, with their slots.
  DenseMap<Value, int64_t> resultSlots;
  /// The slots in which every kernel gets its operands.
  Closure closure;
  /// Holds the cycles that are left until the next poll.
  Value fuel;
  int64_t numArguments = 0;
  /// The calls of kernels that are yet to be lowered.
  int64_t numKernels = 0;
  int64_t workspaceBytes = 0;
  int64_t scratchBytes = 0;
  SmallVector<KernelInfo> kernels;
};
} // namespace

/// Checks that the earlier stages have left `function` in the expected form.
static LogicalResult checkBindable(func::FuncOp function) {
  if (llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>) ||
      (function.getNumResults() != 0 && !function->hasAttr(kReturnedAttr)))
    return function.emitError(
        "has no buffers; run --topos-assign-buffers first");
  WalkResult result = function.walk([&](Operation *op) {
    auto alloc = dyn_cast<memref::AllocOp>(op);
    if (alloc && !alloc.getType().getLayout().isIdentity())
      return WalkResult(op->emitOpError("must allocate a row-major buffer"));
    if ((alloc || isa<ReserveOp, cf::AssertOp>(op)) &&
        op->getParentOp() != function)
      return WalkResult(
          op->emitOpError("cannot leave the function from within ")
          << op->getParentOp()->getName());
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct BindRuntimePass : topos::impl::BindRuntimePassBase<BindRuntimePass> {
  using BindRuntimePassBase::BindRuntimePassBase;

  void runOnOperation() override {
    SmallVector<func::FuncOp> entries, kernels;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function->hasAttr(kScratchBytesAttr))
        kernels.push_back(function);
      else if (function.isPublic())
        entries.push_back(function);
    }
    for (func::FuncOp entry : entries)
      if (failed(checkBindable(entry)))
        return signalPassFailure();

    RuntimeBuilder builder(getOperation());
    SmallVector<func::FuncOp> callers = entries;
    // A step's address has the type that it has once it is bound.
    auto *blocks = std::stable_partition(
        kernels.begin(), kernels.end(),
        [](func::FuncOp kernel) { return !holds<CallOp>(kernel); });
    callers.append(blocks, kernels.end());
    for (func::FuncOp kernel : kernels)
      bindKernel(builder, kernel);
    bool usesMatrices = llvm::any_of(kernels, holds<amx::TileMulFOp>);
    for (func::FuncOp entry : entries) {
      if (!entry->removeAttr(kMeasuredAttr)) {
        EntryBinder(builder, entry, profile).run(usesMatrices);
        continue;
      }
      FailureOr<Measure> measure = Measure::build(entry);
      if (failed(measure))
        return signalPassFailure();
      builder.getSymbols().insert(measure->function);
      callers.push_back(measure->function);
      LLVM::GlobalOp program =
          EntryBinder(builder, measure->function, /*profile=*/false)
              .run(/*usesMatrices=*/false);
      EntryBinder(builder, entry, profile, program)
          .run(usesMatrices)
          ->setAttr(kFormulasAttr, measure->formulas);
    }
    // Most descriptors of buffers are unused by now.
    IRRewriter rewriter(&getContext());
    for (func::FuncOp caller : callers)
      (void)runRegionDCE(rewriter, caller.getBody());
    for (func::FuncOp kernel : kernels)
      kernel->removeAttr(kScratchBytesAttr);
    if (Operation *spend = builder.getSymbols().lookup(kSpendFunction))
      builder.getSymbols().erase(spend);
  }
};
} // namespace
