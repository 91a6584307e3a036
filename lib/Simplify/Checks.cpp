//===- Checks.cpp - Checks whose outcome is known -------------------------===//

#include "Simplify/Patterns.h"
#include "Simplify/Simplify.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#define DEBUG_TYPE "topos-simplify"

using namespace mlir;
using namespace topos;

ALWAYS_ENABLED_STATISTIC(numPassedChecks, "Checks that are sure to pass");

std::string topos::describeLocation(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  return file ? llvm::formatv("{0}:{1}:{2}: ", file.getFilename().getValue(),
                              file.getLine(), file.getColumn())
              : std::string();
}

Value topos::createPlaceholder(OpBuilder &builder, Location loc, Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    SmallVector<Value> sizes;
    if (!tensor.hasStaticShape())
      sizes.assign(tensor.getNumDynamicDims(),
                   arith::ConstantIndexOp::create(builder, loc, 0));
    return tensor::EmptyOp::create(builder, loc, type, sizes);
  }
  if (type.isSignlessIntOrIndexOrFloat())
    return arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
  return ub::PoisonOp::create(builder, loc, type);
}

void topos::eraseFrom(RewriterBase &rewriter, Operation *first) {
  Operation *terminator = first->getBlock()->getTerminator();
  SmallVector<Operation *> unreached(llvm::make_pointer_range(
      llvm::make_range(first->getIterator(), terminator->getIterator())));
  rewriter.setInsertionPoint(terminator);
  for (Operation *op : llvm::reverse(unreached)) {
    for (Value result : op->getResults())
      if (!result.use_empty())
        rewriter.replaceAllUsesWith(
            result,
            createPlaceholder(rewriter, op->getLoc(), result.getType()));
    rewriter.eraseOp(op);
  }
}

/// Finds the "{}" of `message`. One in the location is part of a file's name.
static size_t findBlank(StringRef message) {
  size_t text = message.rfind("' op ");
  return message.find("{}", text == StringRef::npos ? 0 : text);
}

/// A check's message may show the sides of the comparison that it tests. They
/// are filled in before the comparison folds.
static LogicalResult showComparedConstant(arith::CmpIOp op,
                                          PatternRewriter &rewriter) {
  APInt left, right;
  TypedAttr holds = evaluateConstant(op);
  if (!holds || !matchPattern(op.getLhs(), m_ConstantInt(&left)) ||
      !matchPattern(op.getRhs(), m_ConstantInt(&right)))
    return rewriter.notifyMatchFailure(op, "an operand is not constant");
  auto format = [](const APInt &number) {
    return llvm::toString(number, /*Radix=*/10, /*Signed=*/true);
  };
  for (Operation *user : op->getUsers()) {
    auto check = dyn_cast<cf::AssertOp>(user);
    if (!check)
      continue;
    StringRef text = check.getMsg();
    bool showsRight = text.consume_back(kRightSide);
    std::string message = text.str() + (showsRight ? format(right) : "");
    if (size_t blank = findBlank(text); blank != StringRef::npos)
      message.replace(blank, 2, format(left));
    rewriter.modifyOpInPlace(check, [&] { check.setMsg(message); });
  }
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, holds);
  return success();
}

static LogicalResult erasePassedCheck(cf::AssertOp op,
                                      PatternRewriter &rewriter) {
  if (!matchPattern(op.getArg(), m_One()))
    return rewriter.notifyMatchFailure(op, "it may fail");
  ++numPassedChecks;
  rewriter.eraseOp(op);
  return success();
}

/// What follows a check that must fail may be invalid for later passes.
static LogicalResult eraseAfterFailedCheck(cf::AssertOp op,
                                           PatternRewriter &rewriter) {
  Operation *terminator = &op->getBlock()->back();
  if (!matchPattern(op.getArg(), m_Zero()) || terminator->getNumRegions() != 0)
    return rewriter.notifyMatchFailure(op, "it may pass");
  for (Operation *next = op->getNextNode(); next && next != terminator;
       next = next->getNextNode()) {
    // Placeholders stay, or this would never end.
    if (!isa<tensor::EmptyOp>(next) &&
        !next->hasTrait<OpTrait::ConstantLike>()) {
      eraseFrom(rewriter, next);
      return success();
    }
  }
  return rewriter.notifyMatchFailure(op, "only placeholders follow it");
}

/// A check of poison would prove nothing about its next use.
static LogicalResult settlePoison(ub::PoisonOp op, PatternRewriter &rewriter) {
  Type type = op.getType();
  if (!type.isSignlessIntOrIndexOrFloat() && !isa<RankedTensorType>(type))
    return rewriter.notifyMatchFailure(op, "its type has no placeholder");
  rewriter.replaceOp(op, createPlaceholder(rewriter, op.getLoc(), type));
  return success();
}

void simplify::populateCheckPatterns(RewritePatternSet &patterns) {
  add<showComparedConstant>(patterns, /*benefit=*/2);
  add<erasePassedCheck, eraseAfterFailedCheck, settlePoison>(patterns);
}
