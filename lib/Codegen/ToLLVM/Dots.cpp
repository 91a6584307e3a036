//===- Dots.cpp - Lowers dots of pairs of bf16 ----------------------------===//

#include "Codegen/ToLLVM/Dots.h"

#include "Codegen/Emit/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The instruction that adds the dots of `lanes` words to as many sums, if any.
static std::string findIntrinsic(const Target &target, int64_t lanes) {
  int64_t bits = 32 * lanes;
  if (!target.hasPairedDots || bits < 128 || bits > 8 * target.vectorBytes)
    return "";
  return llvm::Triple(target.triple).isAArch64()
             ? "llvm.aarch64.neon.bfdot"
             : "llvm.x86.avx512bf16.dpbf16ps." + std::to_string(bits);
}

static Value spellOut(DotOp dot, int64_t lanes) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  auto constant = [&](int32_t value) {
    return broadcast(b, arith::ConstantIntOp::create(b, value, /*width=*/32),
                     lanes);
  };
  auto multiply = [&](function_ref<Value(Value)> getHalf) -> Value {
    Value lhs =
        arith::BitcastOp::create(b, dot.getType(), getHalf(dot.getLhs()));
    Value rhs =
        arith::BitcastOp::create(b, dot.getType(), getHalf(dot.getRhs()));
    return arith::MulFOp::create(b, lhs, rhs);
  };
  Value low = multiply([&](Value word) -> Value {
    return arith::ShLIOp::create(b, word, constant(16));
  });
  Value high = multiply([&](Value word) -> Value {
    return arith::AndIOp::create(b, word, constant(~0xffff));
  });
  return arith::AddFOp::create(b, low, high);
}

/// Calls the intrinsic `name`, which takes sums and then two vectors of bf16.
static Value call(ImplicitLocOpBuilder &b, StringRef name, Value sums,
                  ValueRange factors) {
  auto type = cast<VectorType>(sums.getType());
  SmallVector<Value> operands = {sums};
  for (Value words : factors)
    operands.push_back(LLVM::BitcastOp::create(
        b, VectorType::get(2 * type.getNumElements(), b.getBF16Type()), words));
  return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name), operands)
      .getResult(0);
}

void kernel::lowerSquareDot(SquareDotOp square, const Target &target) {
  ImplicitLocOpBuilder b(square.getLoc(), square);
  Value sums = square.getSums(), lhs = square.getLhs(), rhs = square.getRhs();
  if (target.hasSquareDots) {
    sums = call(b, "llvm.aarch64.neon.bfmmla", sums, {lhs, rhs});
  } else {
    for (int64_t k : {0, 1}) {
      Value rows = vector::ShuffleOp::create(
          b, lhs, lhs, ArrayRef<int64_t>{k, k, k + 2, k + 2});
      Value columns = vector::ShuffleOp::create(
          b, rhs, rhs, ArrayRef<int64_t>{k, k + 2, k, k + 2});
      sums = arith::AddFOp::create(b, sums, DotOp::create(b, rows, columns));
    }
  }
  square.replaceAllUsesWith(sums);
  square.erase();
}

void kernel::lowerDot(DotOp dot, const Target &target) {
  auto vector = dyn_cast<VectorType>(dot.getType());
  int64_t lanes = vector ? vector.getNumElements() : 1;
  std::string intrinsic = findIntrinsic(target, lanes);
  auto add =
      dot->hasOneUse() ? dyn_cast<arith::AddFOp>(*dot->user_begin()) : nullptr;
  if (intrinsic.empty() || !add) {
    dot.replaceAllUsesWith(spellOut(dot, lanes));
    return dot.erase();
  }
  ImplicitLocOpBuilder b(dot.getLoc(), add);
  add.replaceAllUsesWith(call(b, intrinsic, add.getOperand(add.getLhs() == dot),
                              dot.getOperands()));
  add.erase();
  dot.erase();
}
