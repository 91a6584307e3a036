//===- ConvertToLLVM.cpp - Upstream's conversions, in one walk ------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/ToLLVM/TypeConverter.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/AMX/Transforms.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

#define DEBUG_TYPE "topos-convert-to-llvm"

ALWAYS_ENABLED_STATISTIC(numOps, "Ops in the LLVM dialect");

namespace topos {
#define GEN_PASS_DEF_CONVERTTOLLVMPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;

/// Gives a load or a store of a vector the alignment of its elements. Upstream
/// would make a whole LLVM context for each, to find that out.
static void stateAlignment(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<vector::LoadOp, vector::MaskedLoadOp, vector::MaskedStoreOp,
            vector::StoreOp>([](auto access) {
        Type element = access.getMemRefType().getElementType();
        if (isa<Float32Type, Float64Type>(element))
          access.setAlignment(element.getIntOrFloatBitWidth() / 8);
      });
}

/// Upstream would copy the attribute to an op that has no such flags, and that
/// only a tool with the arith dialect could then read.
static void dropFlagsOfCast(Operation *op) {
  llvm::TypeSwitch<Operation *>(op).Case<arith::ExtFOp, arith::TruncFOp>(
      [](auto cast) { cast.removeFastmathAttr(); });
}

/// Reads each field of a descriptor from where it was put in, and erases what
/// is unused then. That is a quarter of all ops, which LLVM would have to
/// carry.
static void forwardFields(ModuleOp module) {
  module.walk([](LLVM::ExtractValueOp extract) {
    Value container = extract.getContainer();
    while (auto insert = container.getDefiningOp<LLVM::InsertValueOp>()) {
      ArrayRef<int64_t> read = extract.getPosition();
      ArrayRef<int64_t> written = insert.getPosition();
      if (read == written)
        return extract.replaceAllUsesWith(insert.getValue());
      if (read.take_front(written.size()) == written.take_front(read.size()))
        return;
      container = insert.getContainer();
    }
  });
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && isa<LLVM::ConstantOp, LLVM::ExtractValueOp,
                               LLVM::InsertValueOp, LLVM::PoisonOp>(op))
      op->erase();
  });
}

/// Reports the first op that is not in the LLVM dialect. A cast is only the
/// trace of such an op, so it is the last resort.
static LogicalResult checkConverted(ModuleOp module) {
  Operation *left = nullptr;
  module.getRegion().walk([&](Operation *op) {
    ++numOps;
    if (!isa_and_nonnull<LLVM::LLVMDialect>(op->getDialect()) &&
        (!left || isa<UnrealizedConversionCastOp>(left)))
      left = op;
  });
  if (left)
    return left->emitOpError("cannot be compiled: it has no lowering to LLVM");
  return success();
}

namespace {
struct ConvertToLLVMPass
    : topos::impl::ConvertToLLVMPassBase<ConvertToLLVMPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk([](Operation *op) {
      stateAlignment(op);
      dropFlagsOfCast(op);
    });
    topos::kernel::StorageTypeConverter converter(&getContext());
    SymbolTableCollection symbols;
    RewritePatternSet patterns(&getContext());
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    index::populateIndexToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    populateAMXLegalizeForLLVMExportPatterns(converter, patterns);
    populateComplexToLLVMConversionPatterns(converter, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns,
                                                   &symbols);
    populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
    populateMathToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);

    // Nothing here is ever undone, and keeping the means to is slow.
    ConversionConfig config;
    config.allowPatternRollback = false;
    // A folder would misread a bf16 constant, whose type is an integer by then.
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyPartialConversion(module,
                                      LLVMConversionTarget(getContext()),
                                      std::move(patterns), config)))
      return signalPassFailure();

    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk(
        [&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    LDBG() << "reconciles " << casts.size() << " casts";
    reconcileUnrealizedCasts(casts);
    forwardFields(module);
    if (failed(checkConverted(module)))
      signalPassFailure();
  }
};
} // namespace
