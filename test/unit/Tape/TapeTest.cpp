//===- TapeTest.cpp - Recording, values, gradient slots and compiling -----===//

#include "Helpers.h"

#include "mlir/Parser/Parser.h"

#include <cmath>
#include <thread>

using namespace topos;
using namespace topos::test;

TEST(Recording, ElementwiseOps) {
  Tape tape;
  TapeValue a = tape.input(f64(2, {1, 4}));
  TapeValue b = tape.leaf(f64(2, {2, 2}));
  EXPECT_EQ(valueOf(-(a + b) * (a - b) / b), (Numbers{1.5, -6}));
  EXPECT_EQ(valueOf(a.add(1).sub(b).mul(3).div(b).neg()), (Numbers{0, -4.5}));
  EXPECT_EQ(valueOf(8 / a - 1), (Numbers{7, 1}));
  EXPECT_EQ(valueOf(a.powf(b)), (Numbers{1, 16}));
  EXPECT_EQ(valueOf(a.maximum(b).detach()), (Numbers{2, 4}));
  EXPECT_EQ(valueOf(a.step(b)), (Numbers{0, 1}));
  EXPECT_EQ(valueOf(a.compare(Predicate::Lt, 2).where(a, 7)), (Numbers{1, 7}));
  EXPECT_EQ(valueOf((a * 0.7).convert(ElementType::I32)), (Numbers{0, 2}));

  TapeValue x = tape.input(scalar(0.5));
  for (auto [value, expected] : std::vector<std::pair<TapeValue, double>>{
           {x.exp(), std::exp(0.5)},
           {x.ln(), std::log(0.5)},
           {x.sqrt(), std::sqrt(0.5)},
           {x.tanh(), std::tanh(0.5)},
           {x.sin(), std::sin(0.5)},
           {x.cos(), std::cos(0.5)},
           {x.log1p(), std::log1p(0.5)},
           {x.expm1(), std::expm1(0.5)},
           {x.erf(), std::erf(0.5)},
           {x.erfDerivative(), M_2_SQRTPI * std::exp(-0.25)}})
    EXPECT_DOUBLE_EQ(valueOf(value)[0], expected);
}

TEST(Recording, ReductionsAndViews) {
  Tape tape;
  TapeValue m = tape.input(f64({2, 3}, {1, 5, 3, 4, 2, 6}));
  TapeValue row = m.sumAlong(0);
  EXPECT_EQ(valueOf(row), (Numbers{5, 7, 9}));
  EXPECT_EQ(valueOf(m.maxAlong(1)), (Numbers{5, 6}));
  EXPECT_EQ(valueOf(m.argmaxAlong(1)), (Numbers{1, 2}));
  EXPECT_EQ(valueOf(m.matmul(m.permute({1, 0}))), (Numbers{35, 32, 32, 56}));
  EXPECT_EQ(valueOf(m.sum().broadcastLike(row)), (Numbers{21, 21, 21}));
  EXPECT_EQ(valueOf(row.broadcastAlongLike(0, m)), (Numbers{5, 7, 9, 5, 7, 9}));
  EXPECT_EQ(valueOf(row.concat({m.reshape(6).narrow(0, 2, 2)}, 0)),
            (Numbers{5, 7, 9, 3, 4}));
  double total = std::log(std::exp(5.0) + std::exp(7.0) + std::exp(9.0));
  EXPECT_DOUBLE_EQ(valueOf(row.logsumexp(0))[0], total);
  EXPECT_NEAR(valueOf(row.logSoftmax(0))[0], 5 - total, 1e-14);
}

TEST(Recording, WindowsAndRows) {
  Tape tape;
  TapeValue x = tape.input(f64(4, {1, 2, 3, 4}));
  TapeValue start = tape.input(i32({2})).reshape({});
  EXPECT_EQ(valueOf(x.pad(0, 1, 6)), (Numbers{0, 1, 2, 3, 4, 0}));
  EXPECT_EQ(valueOf(x.narrowAt(0, start, 2)), (Numbers{3, 4}));
  EXPECT_EQ(valueOf(x.updateAt(0, start, x.narrow(0, 0, 2))),
            (Numbers{1, 2, 1, 2}));
  TapeValue windows = x.unfold(0, 2, 1, 2);
  EXPECT_EQ(valueOf(windows), (Numbers{1, 3, 2, 4}));
  EXPECT_EQ(valueOf(windows.fold(0, 2, 1, 1, 3)), (Numbers{1, 5, 4}));

  TapeValue chosen = tape.input(i32({3, 3})).selection(4);
  EXPECT_EQ(valueOf(chosen), (Numbers{3, 3}));
  EXPECT_EQ(valueOf(x.gather(chosen).scatter(chosen)), (Numbers{0, 0, 0, 8}));
  EXPECT_EQ(valueOf(chosen.oneHot(ElementType::F32).sumAlong(0)),
            (Numbers{0, 0, 0, 2}));
  // The first word of Philox4x32-10 for a key and a counter of zeros.
  EXPECT_EQ(valueOf(tape.input(i32({0, 0})).random({ElementType::U32, 1})),
            Numbers{0x6627e8d5});
}

TEST(Recording, OpsByName) {
  Tape tape;
  TapeValue n = tape.input(i32({-7, 7}));
  EXPECT_EQ(valueOf(apply("arith.floordivsi", {n, 2})), (Numbers{-4, 3}));
  EXPECT_EQ(valueOf(apply("arith.remsi", {n, 2})), (Numbers{-1, 1}));
  EXPECT_EQ(valueOf(apply("math.ipowi", {n, 3})), (Numbers{-343, 343}));
  TapeValue x = tape.input(f64({1, 2}, {-0.5, 7.25}));
  EXPECT_EQ(valueOf(apply("math.floor", {x})), (Numbers{-1, 7}));
  EXPECT_EQ(valueOf(apply("math.ceil", {x})), (Numbers{0, 8}));
  EXPECT_EQ(valueOf(apply("arith.remf", {x, 2})), (Numbers{-0.5, 1.25}));
  EXPECT_EQ(apply("topos.permute", {x}, {{"order", {1, 0}}}).getSpec(),
            TensorSpec(ElementType::F64, {2, 1}));
  EXPECT_EQ(
      valueOf(tape.apply("topos.iota", {},
                         {{"extent", 3}, {"element_type", ElementType::I32}})),
      (Numbers{0, 1, 2}));
  EXPECT_NE(toString(tape.value(apply("arith.divsi", {n, 0})).takeError())
                .find("by zero"),
            std::string::npos);
}

TEST(Recording, IotaAndReverseDifferentiateAndCompile) {
  // Entry i of x meets the weight 2 - i.
  Tape tape;
  TapeValue x = tape.input(f64(3, {1, 10, 100}));
  TapeValue weights =
      tape.apply("topos.iota", {},
                 {{"extent", 3}, {"element_type", ElementType::I64}})
          .convert(ElementType::F64);
  TapeValue y = (apply("topos.reverse", {x}, {{"axis", 0}}) * weights).sum();
  TapeValue slope = must(tape.gradients(y, {x}))[0];
  std::vector<Tensor> results =
      must(must(tape.compile({x}, {y, slope})).call(must(tape.value(x))));
  EXPECT_EQ(numbers(results[0]), Numbers{12});
  EXPECT_EQ(numbers(results[1]), (Numbers{2, 1, 0}));
  EXPECT_TRUE(isInvalid(apply("topos.reverse", {x}, {{"axis", 1}}).check(),
                        "axis 1 is out of range"));
}

TEST(Recording, OpsByNameAreChecked) {
  Tape tape;
  TapeValue x = tape.input(f64(2, {1, 2}));
  for (const char *name : {"floor", "topos.grad", "arith.constant",
                           "arith.extf", "math.sincos", "tensor.rank"})
    EXPECT_TRUE(isInvalid(apply(name, {x}).check(), "neither")) << name;
  EXPECT_TRUE(isInvalid(apply("arith.remf", {x}).check(), "2 operands"));
  EXPECT_TRUE(isInvalid(apply("arith.remsi", {x, 2}).check(), "integer"));
  EXPECT_TRUE(isInvalid(apply("arith.cmpf", {x, x}).check(), "predicate"));
  EXPECT_TRUE(isInvalid(tape.apply("math.floor", {1}).check(), "a number"));
  EXPECT_TRUE(isUnknownNode(apply("math.floor", {1}).check()));
  EXPECT_EQ(countOps(tape), 0U);
  EXPECT_TRUE(isInvalid(apply("arith.remf", {x, tape.input(scalar(1))}).check(),
                        "same type"));
}

TEST(Recording, UpstreamOpsDifferentiateCompileAndReplay) {
  // 7 mod b is 7 - 3 b around 2, and the floor is flat.
  Tape tape;
  TapeValue b = tape.input(scalar(2));
  TapeValue y = apply("arith.remf", {7, b}) + apply("math.floor", {b * 0.7});
  must(tape.backward(y));
  EXPECT_EQ(slotOf(b), Numbers{-3});

  TapeValue slope = must(tape.gradients(y, {b}))[0];
  EXPECT_EQ(numbers(must(must(tape.compile({b}, {slope})).call(scalar(3)))[0]),
            Numbers{-2});
  auto module = must(tape.toModule("f", {b}, {slope}));
  Tape other;
  EXPECT_EQ(
      valueOf(must(other.replay(*module->getOps<mlir::func::FuncOp>().begin(),
                                {other.input(scalar(5))}))[0]),
      Numbers{-1});
}

TEST(Recording, ACheckFailsWithItsMessage) {
  Tape tape;
  TapeValue x = tape.input(scalar(2));
  auto check = [&](const TapeValue &condition) {
    return tape.getRecorder().recordCheck(x.getIR(), condition.getIR(),
                                          "x is small", x.getIR().getLoc());
  };
  EXPECT_EQ(toString(check(x).takeError()),
            "a condition must be a tensor<i1>, not tensor<f64>");
  TapeValue checked = tape.adopt(must(check(x.compare(Predicate::Gt, 1))));
  must(tape.backward(checked * x));
  EXPECT_EQ(slotOf(x), Numbers{4});
  EXPECT_EQ(valueOf(checked.convert(ElementType::I32).reshape(1).selection(3)),
            Numbers{2});
  must(tape.assign(x, scalar(0)));
  EXPECT_NE(toString(tape.value(checked).takeError()).find("x is small"),
            std::string::npos);
}

TEST(Recording, AWrongShapeFailsAtItsExpression) {
  Tape tape;
  TapeValue a = tape.input(f64(2, {1, 2}));
  TapeValue b = tape.input(f64(3, {1, 2, 3}));
  std::string line = "TapeTest.cpp:" + std::to_string(__LINE__ + 1) + ":";
  TapeValue wrong = a + b;
  EXPECT_FALSE(wrong);
  EXPECT_TRUE(isInvalid(wrong.check(), line));
  EXPECT_TRUE(isInvalid(wrong.check(), "tensor<2xf64>"));
  EXPECT_TRUE(isInvalid(wrong.check(), "tensor<3xf64>"));
  EXPECT_TRUE(isInvalid(tape.backward((a * wrong.exp()).sum()), line));

  line = "TapeTest.cpp:" + std::to_string(__LINE__ + 1) + ":";
  EXPECT_TRUE(isInvalid(a.sumAlong(1).check(), line));
  EXPECT_TRUE(isInvalid(a.broadcastAlongLike(4, b).check(), "no axis 4"));
  // The constant for the number must go again, too.
  EXPECT_FALSE(tape.input(i32({1})) / 2);
  EXPECT_TRUE(isInvalid((tape.input(i32({1})) + 0.5).check(), "not a value"));
  EXPECT_EQ(countOps(tape), 0U);
}

TEST(Recording, SourcesAreChecked) {
  Tape tape;
  EXPECT_TRUE(tape.parameter("w", scalar(1)));
  EXPECT_TRUE(isInvalid(tape.parameter("w", scalar(2)).check(), "'w'"));
  EXPECT_TRUE(isInvalid(tape.leaf(Tensor()).check(), "null"));
  EXPECT_TRUE(isInvalid(
      tape.input(TensorSpec(ElementType::F32, {2, 0})).check(), "empty"));
}

TEST(Symbols, AreResolvedOnlyByTheirTape) {
  Tape tape;
  TapeValue x = tape.input(scalar(3));
  Symbol symbol = (x * x).getSymbol();
  EXPECT_EQ(valueOf(tape.resolve(symbol)), Numbers{9});
  EXPECT_EQ(tape.resolve(symbol).getSymbol(), symbol);
  EXPECT_NE(x.getSymbol(), symbol);
  EXPECT_TRUE(isUnknownNode(Tape().resolve(symbol).check()));
  EXPECT_TRUE(isUnknownNode(tape.resolve(Symbol()).check()));
}

TEST(Values, FollowAssignments) {
  Tape tape;
  TapeValue x = tape.input(TensorSpec(ElementType::F64, {}));
  TapeValue y = x * x;
  EXPECT_TRUE(isInvalid(tape.value(y).takeError(), "has no value"));
  Tensor given = scalar(2);
  must(tape.assign(x, given));
  given.getValues<double>()[0] = 100;
  must(tape.value(y)).getValues<double>()[0] = 100;
  EXPECT_EQ(valueOf(y + 1), Numbers{5});
  must(tape.assign(x, scalar(3)));
  EXPECT_EQ(valueOf(y), Numbers{9});
  EXPECT_TRUE(isInvalid(tape.assign(x, f64(2, {1, 2})), "f64, not 2xf64"));
  EXPECT_TRUE(isInvalid(tape.assign(y, scalar(1)), "parameter or an input"));
}

TEST(Slots, AreEmptyUntilReachedAndAccumulate) {
  Tape tape;
  TapeValue a = tape.parameter("a", scalar(2));
  TapeValue b = tape.leaf(scalar(5));
  TapeValue unused = tape.input(scalar(7));
  TapeValue product = a * b;
  TapeValue output = product + a * unused.detach();
  TapeValue later = output * output;
  EXPECT_EQ(slotOf(a), Numbers{});

  for (double calls : {1, 2}) {
    must(tape.backward(output));
    EXPECT_EQ(slotOf(output), Numbers{calls});
    EXPECT_EQ(slotOf(product), Numbers{calls});
    EXPECT_EQ(slotOf(a), Numbers{calls * 12});
    EXPECT_EQ(slotOf(b), Numbers{calls * 2});
    EXPECT_EQ(slotOf(unused), Numbers{});
    EXPECT_EQ(slotOf(later), Numbers{});
  }
  tape.zeroGrad();
  EXPECT_EQ(slotOf(a), Numbers{});
  must(tape.backward(a));
  EXPECT_EQ(slotOf(a), Numbers{1});
}

TEST(Slots, TakeASeedForMoreThanOneElement) {
  Tape tape;
  TapeValue x = tape.input(f64(2, {1, 3}));
  EXPECT_TRUE(isInvalid(tape.backward(x * x), "one floating element"));
  EXPECT_TRUE(isInvalid(tape.backward(x * x, scalar(1)), "2xf64, not f64"));
  must(tape.backward(x * x, f64(2, {10, 1})));
  EXPECT_EQ(slotOf(x), (Numbers{20, 6}));
}

TEST(Slots, AddUpNewestFirst) {
  // Any other order loses the 1.
  Tape tape;
  TapeValue x = tape.input(scalar(1));
  TapeValue first = x * 1;
  TapeValue second = x * 1e30;
  TapeValue third = x * -1e30;
  must(tape.backward(first + second + third));
  EXPECT_EQ(slotOf(x), Numbers{1});
}

TEST(Slots, StayAsTheyWereAfterARunTimeError) {
  Tape tape;
  TapeValue table = tape.input(f64(2, {1, 2}));
  must(tape.backward(table.sum()));
  llvm::Error error =
      tape.backward(table.gather(tape.input(i32({-7})).selection(2)).sum());
  EXPECT_NE(toString(std::move(error)).find("-7"), std::string::npos);
  EXPECT_EQ(slotOf(table), (Numbers{1, 1}));
}

TEST(Slots, ReachThroughALongChain) {
  Tape tape;
  TapeValue x = tape.input(scalar(1));
  TapeValue sum = x;
  for (int i = 0; i < 20000; ++i)
    sum = sum + x;
  must(tape.backward(sum));
  EXPECT_EQ(slotOf(x), Numbers{20001});
}

TEST(Refusals, AValueOfAnotherTapeIsUnknown) {
  Tape tape;
  TapeValue own = tape.input(scalar(2));
  must(tape.backward(own));
  TapeValue foreign = Tape().input(scalar(3));

  EXPECT_TRUE(isUnknownNode((own + foreign).check()));
  EXPECT_TRUE(isUnknownNode(own.where(1, foreign).check()));
  EXPECT_TRUE(isUnknownNode(own.broadcastLike(foreign).check()));
  EXPECT_TRUE(isUnknownNode((own * TapeValue()).check()));
  EXPECT_TRUE(isUnknownNode(tape.adopt(foreign.getIR()).check()));
  EXPECT_TRUE(isUnknownNode(tape.value(foreign).takeError()));
  EXPECT_TRUE(isUnknownNode(tape.grad(foreign).takeError()));
  EXPECT_TRUE(isUnknownNode(tape.backward(foreign)));
  EXPECT_TRUE(isUnknownNode(tape.assign(foreign, scalar(1))));
  EXPECT_TRUE(isUnknownNode(tape.gradients(own, {foreign}).takeError()));
  EXPECT_TRUE(isUnknownNode(tape.compile({own}, {foreign}).takeError()));
  EXPECT_EQ(countOps(tape), 0U);
  EXPECT_EQ(slotOf(own), Numbers{1});
}

TEST(Refusals, AMissingOrLaterOperandDangles) {
  Tape source;
  auto module = mlir::parseSourceString<mlir::ModuleOp>(
      R"(
    func.func @f(%x: tensor<?xf64>) -> tensor<?xf64> {
      %0 = topos.neg %x : tensor<?xf64>
      %1 = topos.mul %0, %x : tensor<?xf64>
      %2 = topos.add %1, %x : tensor<?xf64>
      return %2 : tensor<?xf64>
    })",
      source.getRecorder().getContext());
  auto function = *module->getOps<mlir::func::FuncOp>().begin();
  Tape tape;
  TapeValue x = tape.input(f64(2, {2, 3}));
  EXPECT_EQ(valueOf(must(tape.replay(function, {x}))[0]), (Numbers{-2, -6}));

  MulOp product = *function.getOps<MulOp>().begin();
  product->setOperand(1, product->getNextNode()->getResult(0));
  EXPECT_TRUE(isDangling(tape.replay(function, {x}).takeError(),
                         "operand 1 of 'topos.mul' comes later"));
  product->getOpOperand(1).drop();
  EXPECT_TRUE(isDangling(tape.replay(function, {x}).takeError(), "is missing"));
  EXPECT_EQ(countOps(tape), 3U);
}

TEST(Refusals, SoDoesOneOnTheTapeItself) {
  Tape tape;
  TapeValue x = tape.input(scalar(2));
  TapeValue first = -x;
  TapeValue second = first * x;
  first.getIR().getDefiningOp()->setOperand(0, second.getIR());
  EXPECT_TRUE(isDangling(tape.value(second).takeError(), "comes later"));
  EXPECT_TRUE(isDangling(tape.backward(second), "comes later"));
  EXPECT_TRUE(isDangling(tape.gradients(second, {x}).takeError(), "later"));
  EXPECT_EQ(slotOf(x), Numbers{});
  EXPECT_EQ(countOps(tape), 2U);
}

TEST(Gradients, AreValuesThatDifferentiateAgain) {
  Tape tape;
  TapeValue x = tape.input(scalar(2));
  TapeValue unreached = tape.input(f64(2, {1, 1}));
  std::vector<TapeValue> first =
      must(tape.gradients(x * x * x, {x, unreached}));
  EXPECT_EQ(valueOf(first[0]), Numbers{12});
  EXPECT_EQ(valueOf(first[1]), (Numbers{0, 0}));
  EXPECT_EQ(valueOf(must(tape.gradients(first[0] + x, {x}))[0]), Numbers{13});
  EXPECT_EQ(slotOf(x), Numbers{});
}

TEST(Compiling, UpdatesInPlaceAndOutlivesTheTape) {
  CompiledFunction step = [] {
    Tape tape;
    TapeValue w = tape.parameter("w", f64(2, {0, 0}));
    TapeValue loss = (w * w).sum();
    TapeValue next = w - 0.25 * must(tape.gradients(loss, {w}))[0];
    return must(tape.compile({w}, {loss, {next, w}}));
  }();
  EXPECT_EQ(step.getSignature().arguments[0].parameter, "w");

  std::vector<Tensor> weights;
  std::vector<std::thread> threads;
  for (double start : {1024, 2048, 4096})
    threads.emplace_back(
        [&, w = weights.emplace_back(f64(2, {start, -start}))] {
          for (int i = 0; i < 10; ++i)
            must(step.call(w));
        });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(numbers(weights[0]), (Numbers{1, -1}));
  EXPECT_EQ(numbers(weights[1]), (Numbers{2, -2}));
  EXPECT_EQ(numbers(must(step.call(weights[2]))[0]), Numbers{32});
}

TEST(Compiling, NamesWhatIsWrongWithTheSignature) {
  Tape tape;
  TapeValue w = tape.parameter("w", scalar(1));
  TapeValue x = tape.input(f64(2, {1, 2}));
  auto refusal = [&](llvm::ArrayRef<TapeValue> arguments,
                     llvm::ArrayRef<Tape::Output> outputs) {
    return tape.toModule("f", arguments, outputs).takeError();
  };
  EXPECT_TRUE(isInvalid(refusal({x}, {w * w}), "the parameter 'w'"));
  EXPECT_TRUE(isInvalid(refusal({w}, {-x}), "2xf64 input from"));
  EXPECT_TRUE(isInvalid(refusal({w, w}, {w}), "argument 1 repeats"));
  EXPECT_TRUE(isInvalid(refusal({w, x}, {{w, x}}), "cannot be written over"));
  EXPECT_TRUE(isInvalid(refusal({w}, {{w, w}, {-w, w}}), "of its own"));
}
