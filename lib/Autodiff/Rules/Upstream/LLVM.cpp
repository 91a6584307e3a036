//===- LLVM.cpp - Rules of the LLVM dialect's arithmetic ------------------===//
//
// Each op becomes its twin in arith or math, so the two share one formula.
//
//===----------------------------------------------------------------------===//

#include "topos/Autodiff/Models.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace topos;

template <typename Op, typename Twin>
static void replaceByTwin(Op op, RewriterBase &rewriter) {
  rewriter.replaceOp(
      op, rewriter.create(op.getLoc(),
                          rewriter.getStringAttr(Twin::getOperationName()),
                          op->getOperands(), op->getResultTypes()));
}

template <typename Op, typename Twin>
using TwinRule = CompositeRule<Op, replaceByTwin<Op, Twin>>;

void topos::registerLLVMDerivatives(DialectRegistry &registry) {
  using namespace LLVM;
  registry.addExtension(+[](MLIRContext *context, LLVMDialect *) {
    attachRules<
        TwinRule<FAddOp, arith::AddFOp>, TwinRule<FSubOp, arith::SubFOp>,
        TwinRule<FMulOp, arith::MulFOp>, TwinRule<FDivOp, arith::DivFOp>,
        TwinRule<FRemOp, arith::RemFOp>, TwinRule<FNegOp, arith::NegFOp>,
        TwinRule<FPExtOp, arith::ExtFOp>, TwinRule<FPTruncOp, arith::TruncFOp>,
        TwinRule<SelectOp, arith::SelectOp>,
        TwinRule<MaximumOp, arith::MaximumFOp>,
        TwinRule<MinimumOp, arith::MinimumFOp>,
        TwinRule<MaxNumOp, arith::MaxNumFOp>,
        TwinRule<MinNumOp, arith::MinNumFOp>, TwinRule<FAbsOp, math::AbsFOp>,
        TwinRule<FMAOp, math::FmaOp>, TwinRule<SqrtOp, math::SqrtOp>,
        TwinRule<ExpOp, math::ExpOp>, TwinRule<LogOp, math::LogOp>,
        TwinRule<PowOp, math::PowFOp>, TwinRule<SinOp, math::SinOp>,
        TwinRule<CosOp, math::CosOp>, TwinRule<TanhOp, math::TanhOp>,
        TwinRule<FMulAddOp, math::FmaOp>, TwinRule<Exp2Op, math::Exp2Op>,
        TwinRule<Log2Op, math::Log2Op>, TwinRule<Log10Op, math::Log10Op>,
        TwinRule<TanOp, math::TanOp>, TwinRule<ASinOp, math::AsinOp>,
        TwinRule<ACosOp, math::AcosOp>, TwinRule<ATanOp, math::AtanOp>,
        TwinRule<ATan2Op, math::Atan2Op>, TwinRule<SinhOp, math::SinhOp>,
        TwinRule<CoshOp, math::CoshOp>, TwinRule<CopySignOp, math::CopySignOp>,
        BitcastRule<BitcastOp>>(*context);
    attachToEach<ZeroRule, FCeilOp, FFloorOp, FTruncOp, NearbyintOp, RintOp,
                 RoundEvenOp, RoundOp>(*context);
  });
}
