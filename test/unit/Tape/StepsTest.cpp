//===- StepsTest.cpp - Tapes that are large, or used step after step ------===//

#include "Helpers.h"
#include "topos/Interpreter/Interpreter.h"
#include "topos/Tape/Express.h"

#include "llvm/Support/Process.h"

#include <cmath>

using namespace topos;
using namespace topos::test;

static Tensor wave(llvm::ArrayRef<int64_t> shape, double phase = 0) {
  Numbers values(llvm::product_of(shape));
  for (auto [position, value] : llvm::enumerate(values))
    value = std::sin(position + phase);
  return f64(shape, values);
}

TEST(Axes, CountFromTheEnd) {
  Tape tape;
  TapeValue x = tape.input(f64({2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(valueOf(x.sumAlong(-1)), (Numbers{6, 15}));
  EXPECT_EQ(valueOf(x.narrow(-2, 1, 1)), (Numbers{4, 5, 6}));
  EXPECT_EQ(valueOf(x.permute({-1, 0})), (Numbers{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(x.broadcastAlong(-1, 4).getSpec().str(), "2x3x4xf64");
  EXPECT_EQ(valueOf(x.sumAlong(-1).broadcastAlongLike(-1, x)),
            (Numbers{6, 6, 6, 15, 15, 15}));
  EXPECT_EQ(valueOf(x.unfold(-1, 2, 1, 1).fold(-1, 2, 1, 1, 3)),
            (Numbers{1, 4, 3, 4, 10, 6}));
  EXPECT_TRUE(isInvalid(x.sumAlong(-3).check(), "axis -3"));
}

TEST(Axes, OneExtentOfAReshapeMayBeLeftOut) {
  Tape tape;
  TapeValue x = tape.input(wave({2, 6}));
  EXPECT_EQ(x.reshape({-1, 4}).getSpec().str(), "3x4xf64");
  EXPECT_EQ(x.reshape(-1).getSpec().str(), "12xf64");
  EXPECT_TRUE(isInvalid(x.reshape({-1, 5}).check(), "cannot reshape (2, 6)"));
  EXPECT_TRUE(isInvalid(x.reshape({-1, -1}).check(), "to (-1, -1)"));
  EXPECT_TRUE(isInvalid(x.reshape({-1, 0}).check(), "cannot reshape"));
}

TEST(Axes, BroadcastByNumpysRules) {
  Tape tape;
  TapeValue x = tape.input(f64({2, 1}, {1, 2}));
  EXPECT_EQ(valueOf(x.broadcastTo({2, 2, 2})),
            (Numbers{1, 1, 2, 2, 1, 1, 2, 2}));
  EXPECT_TRUE(isInvalid(x.broadcastTo({3, 1}).check(), "(2, 1) to (3, 1)"));
  EXPECT_TRUE(isInvalid(x.broadcastTo(2).check(), "(2, 1) to (2,)"));
}

TEST(LargeTapes, GiveTheInterpretersBits) {
  Tape tape;
  Tensor inputs = wave({256, 384}), weights = wave({384, 320}, 1);
  TapeValue x = tape.input(inputs), w = tape.parameter("w", weights);
  TapeValue hidden = x.matmul(w).tanh();
  TapeValue loss = (hidden * 0.3).logsumexp(1).sum();
  must(tape.backward(loss));

  std::vector<TapeValue> gradients = must(tape.gradients(loss, {w, hidden}));
  mlir::OwningOpRef<mlir::ModuleOp> module = must(
      tape.toModule("f", {x, w}, {loss, gradients[0], gradients[1], hidden}));
  std::vector<Tensor> expected = must(interpret(
      module->lookupSymbol<mlir::func::FuncOp>("f"), {inputs, weights}));
  EXPECT_EQ(valueOf(loss), numbers(expected[0]));
  EXPECT_EQ(slotOf(w), numbers(expected[1]));
  EXPECT_EQ(slotOf(hidden), numbers(expected[2]));
  EXPECT_EQ(valueOf(hidden), numbers(expected[3]));
}

TEST(LargeTapes, SayThatAValueWithNoNameHasNoSlot) {
  Tape tape;
  TapeValue loss = tape.input(wave({512, 512})).exp().sum();
  must(tape.backward(loss));
  mlir::Value inner = loss.getIR().getDefiningOp()->getOperand(0);
  EXPECT_TRUE(isInvalid(tape.grad(tape.adopt(inner)).takeError(), "no name"));
  tape.zeroGrad();
  must(tape.backward(loss));
  EXPECT_EQ(slotOf(tape.adopt(inner)), Numbers(size_t{512} * 512, 1));
}

TEST(LargeTapes, NameTheLineOfABadIndex) {
  Tape tape;
  TapeValue table = tape.input(wave({400, 400}));
  TapeValue rows = tape.input(i32({400})).selection(400, {"user.cpp", 7});
  llvm::Expected<Tensor> result = tape.value(table.matmul(table).gather(rows));
  ASSERT_FALSE(result);
  EXPECT_NE(toString(result.takeError()).find("user.cpp:7"), std::string::npos);
}

/// One step of descent on rate · Σ w · batch, with a new batch and rate.
static void takeStep(Tape &tape, const TapeValue &w, int step) {
  TapeValue batch = tape.leaf(wave(w.getShape(), step));
  must(tape.backward((w * batch).sum() * (1.0 / step)));
  must(tape.assign(w, must(tape.value(w - tape.input(*must(tape.grad(w)))))));
  tape.zeroGrad();
}

TEST(StepsRecordedAnew, DoNotGrowTheTape) {
  constexpr int kSteps = 600;
  Tape tape;
  TapeValue w = tape.parameter("w", f64(20000, Numbers(20000, 0)));
  size_t settled = 0, mostOps = 0;
  double expected = 0;
  for (int step = 1; step <= kSteps; ++step) {
    takeStep(tape, w, step);
    expected -= std::sin(5.0 + step) * (1.0 / step);
    mostOps = std::max(mostOps, countOps(tape));
    if (step == kSteps / 3)
      settled = llvm::sys::Process::GetMallocUsage();
  }
  EXPECT_EQ(valueOf(w)[5], expected);
  EXPECT_LT(mostOps, 100U);
  EXPECT_LT(tape.getRecorder().getBlock().getNumArguments(), 20U);
  // The batches alone would take 64 MB.
  EXPECT_LT(llvm::sys::Process::GetMallocUsage(), settled + 4'000'000);
}

TEST(StepsRecordedAnew, KeepAllThatIsNamed) {
  Tape tape;
  TapeValue w = tape.parameter("w", wave(20000));
  TapeValue held = tape.input(scalar(2)) * 3;
  Symbol symbol = (tape.input(scalar(2)) * 4).getSymbol();
  mlir::Value ir = (tape.input(scalar(2)) * 5).getIR();
  Recorder &recorder = tape.getRecorder();
  mlir::Value own = must(recorder.record("topos.neg", ir, {}, ir.getLoc()));
  for (int step = 1; step <= 100; ++step)
    takeStep(tape, w, step);
  EXPECT_LT(countOps(tape), 100U);
  EXPECT_EQ(valueOf(held), Numbers{6});
  EXPECT_EQ(valueOf(tape.resolve(symbol)), Numbers{8});
  EXPECT_EQ(valueOf(tape.adopt(ir)), Numbers{10});
  EXPECT_EQ(valueOf(tape.adopt(own)), Numbers{-10});
}

TEST(StepsRecordedAnew, LeaveNoCopyWithALeafThatIsGone) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Tape other(&context);
  Tensor large = wave(200000);
  mlir::OwningOpRef<mlir::ModuleOp> module;
  TapeValue copy;
  {
    Tape first(&context);
    TapeValue leaf = first.leaf(large);
    module = must(first.toModule("f", {}, {leaf}));
    copy = express(leaf.getIR().getDefiningOp(), other, {});
  }
  EXPECT_EQ(valueOf(copy), numbers(large));
  EXPECT_EQ(numbers(must(interpret(
                module->lookupSymbol<mlir::func::FuncOp>("f"), {}))[0]),
            numbers(large));
}

TEST(StepsRecordedAnew, TakeNumbersOfEveryTypeWithoutEnd) {
  Tape tape;
  TapeValue x = tape.input(f64(2, {1, 0}));
  for (int step = 0; step < 20000; ++step)
    ASSERT_TRUE(x * step);
  EXPECT_EQ(valueOf(x * 0.1), (Numbers{0.1, 0}));
  EXPECT_EQ(valueOf(x.convert(ElementType::BF16) + 1.5), (Numbers{2.5, 1.5}));
  EXPECT_EQ(valueOf(x.convert(ElementType::I32) - 7), (Numbers{-6, -7}));
  TapeValue flags = x.convert(ElementType::I1);
  EXPECT_EQ(valueOf(flags.where(0, flags.where(flags, 1))), (Numbers{0, 1}));
  EXPECT_LT(countOps(tape), 100U);
}
