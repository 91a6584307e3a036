//===- ExpressTest.cpp - Reading ops, and modules -------------------------===//

#include "topos/Tape/Express.h"

#include "Helpers.h"
#include "topos/Tape/Module.h"

#include <cmath>

using namespace topos;
using namespace topos::test;

static mlir::Operation *opOf(const TapeValue &value) {
  return value.getIR().getDefiningOp();
}

TEST(Express, EvaluatesOnTheHost) {
  Tape tape;
  TapeValue x = tape.input(f64(2, {0, 0}));
  mlir::Operation *product = opOf(x * x);
  EXPECT_EQ(numbers(must(express(product, {f64(2, {2, 3}), f64(2, {4, 5})}))),
            (Numbers{8, 15}));
  EXPECT_TRUE(
      isInvalid(express(product, {scalar(1), f64(2, {4, 5})}).takeError(),
                "tensor<2xf64>"));
  EXPECT_TRUE(isDangling(express(product, {scalar(1)}).takeError(), "takes 2"));
}

TEST(Express, RecordsAgainOnAnotherTape) {
  Tape first;
  TapeValue constant = first.leaf(f64(3, {0.1, 2, 3}));
  TapeValue window = constant.narrow(0, 1, 2);
  Tape second;
  TapeValue copy = express(opOf(constant), second, {});
  EXPECT_EQ(valueOf(copy), (Numbers{0.1, 2, 3}));
  EXPECT_EQ(valueOf(express(opOf(window), second, {-copy})), (Numbers{-2, -3}));
  EXPECT_TRUE(isUnknownNode(express(opOf(window), second, {constant}).check()));
}

TEST(Vjp, GivesNoCotangentForData) {
  Tape tape;
  TapeValue table = tape.input(f64(3, {1, 2, 3}));
  TapeValue rows = table.gather(tape.input(i32({0, 0})).selection(3));
  auto cotangents =
      must(vjp(opOf(rows), {f64(3, {1, 2, 3}), i32({2, 2})}, f64(2, {5, 6})));
  EXPECT_EQ(numbers(*cotangents[0]), (Numbers{0, 0, 11}));
  EXPECT_FALSE(cotangents[1]);

  TapeValue mask = tape.input(f64(3, {1, 0, 1}));
  auto recorded = must(vjp(mask.where(table, -table), table));
  EXPECT_FALSE(recorded[0]);
  EXPECT_EQ(valueOf(*recorded[1]), (Numbers{1, 0, 3}));
  EXPECT_EQ(valueOf(*recorded[2]), (Numbers{0, 2, 0}));
  EXPECT_FALSE(must(vjp(table.step(mask), table))[0]);
  EXPECT_TRUE(isInvalid(vjp(rows, table).takeError(), "2xf64, not 3xf64"));
  EXPECT_TRUE(isInvalid(vjp(table, table).takeError(), "plain op"));
}

namespace {
struct Dual {
  Tensor value;
  Numbers tangent;
};
} // namespace

/// Dual numbers, with no rule of their own: entry j of a tangent is row j of
/// the op's Jacobian, which `vjp` gives, times the operands' tangents.
static Dual expressDual(mlir::Operation *op, llvm::ArrayRef<Dual> operands) {
  std::vector<Tensor> values;
  for (const Dual &operand : operands)
    values.push_back(operand.value);
  Dual result = {must(express(op, values)), {}};
  result.tangent.resize(result.value.getNumElements());
  if (!isFloat(result.value.getElementType()))
    return result;

  for (auto [j, slope] : llvm::enumerate(result.tangent)) {
    Tensor seed = must(Tensor::zeros(result.value.getSpec()));
    seed.getValues<double>()[j] = 1;
    for (auto [operand, row] : llvm::zip(operands, must(vjp(op, values, seed))))
      if (row)
        for (auto [a, b] : llvm::zip(numbers(*row), operand.tangent))
          slope += a * b;
  }
  return result;
}

TEST(DualNumbers, AreAWalkOverExpressAndVjp) {
  // y = x0 * sin(x0) + 2 * x1 * sin(x1) + |x|^2
  Tape tape;
  TapeValue x = tape.input(TensorSpec(ElementType::F64, 2));
  TapeValue rows = (x * x.sin()).gather(tape.leaf(i32({1, 0, 1})).selection(2));
  TapeValue y = rows.sum() + x.reshape({1, 2}).matmul(x.reshape({2, 1})).sum();

  double x0 = 0.3, x1 = -1.2, t0 = 2, t1 = 0.5;
  llvm::DenseMap<mlir::Value, Dual> duals;
  duals[x.getIR()] = {f64(2, {x0, x1}), {t0, t1}};
  for (mlir::Operation &op : tape.getRecorder().getBlock()) {
    std::vector<Dual> operands;
    for (mlir::Value operand : op.getOperands())
      operands.push_back(duals.at(operand));
    duals[op.getResult(0)] = expressDual(&op, operands);
  }

  auto slope = [](double at) { return std::sin(at) + at * std::cos(at); };
  EXPECT_NEAR(duals[y.getIR()].value.getAsDouble(0),
              x0 * std::sin(x0) + 2 * x1 * std::sin(x1) + x0 * x0 + x1 * x1,
              1e-14);
  EXPECT_NEAR(duals[y.getIR()].tangent[0],
              (slope(x0) + 2 * x0) * t0 + (2 * slope(x1) + 2 * x1) * t1, 1e-14);
}

static Linear createLinear(const Tape &tape, llvm::StringRef name) {
  return must(
      Linear::create(tape, name, f64({2, 2}, {1, 2, 3, 4}), f64(2, {10, -20})));
}

TEST(Linear, RecordsAProductAndABias) {
  Tape tape;
  Linear layer = createLinear(tape, "layer");
  TapeValue y = layer.express(tape.input(f64({2, 2}, {1, 0, 1, 1})));
  EXPECT_EQ(valueOf(y), (Numbers{11, -18, 14, -14}));
  std::string ops;
  for (mlir::Operation &op : tape.getRecorder().getBlock())
    ops += op.getName().stripDialect().str() + " ";
  EXPECT_EQ(ops, "matmul broadcast_along add ");

  must(tape.backward(y.sum()));
  EXPECT_EQ(slotOf(tape.resolve(layer.weights())), (Numbers{2, 2, 1, 1}));
  EXPECT_EQ(slotOf(tape.resolve(layer.bias())), (Numbers{2, 2}));
  EXPECT_FALSE(layer.express(tape.input(f64({1, 3}, {1, 2, 3}))));
  EXPECT_TRUE(
      isUnknownNode(layer.express(Tape().input(f64({1, 2}, {1, 2}))).check()));
}

TEST(Linear, ChecksItsInitialValues) {
  Tape tape;
  auto refusal = [&](const Tensor &weights, const Tensor &bias) {
    return Linear::create(tape, "layer", weights, bias).takeError();
  };
  Tensor weights = f64({1, 2}, {1, 2});
  Tensor pair = f64(2, {1, 2});
  EXPECT_TRUE(isInvalid(refusal(pair, pair), "[inputs, outputs], not 2xf64"));
  EXPECT_TRUE(isInvalid(refusal(weights, weights), "2xf64, not 1x2xf64"));
  EXPECT_TRUE(isInvalid(refusal(weights, f64(1, {1})), "2xf64, not 1xf64"));
  EXPECT_TRUE(isInvalid(refusal(weights, i32({1, 2})), "2xf64, not 2xi32"));
  tape.parameter("layer.bias", pair);
  EXPECT_TRUE(isInvalid(refusal(weights, pair), "'layer.bias'"));
  EXPECT_EQ(tape.getRecorder().getBlock().getNumArguments(), 1U);
}

TEST(Module, IsVisitedInOrderAndListsSharedParametersOnce) {
  struct Twice : Module {
    explicit Twice(Linear layer) : layer(std::move(layer)) {}
    TapeValue express(const TapeValue &input) const override {
      return layer.express(layer.express(input));
    }
    void visit(Visitor &visitor) const override {
      for (const char *name : {"first", "second"}) {
        visitor.enter(name);
        layer.visit(visitor);
        visitor.leave();
      }
    }
    Linear layer;
  };
  struct Printer : Visitor {
    void parameter(llvm::StringRef name, Symbol) override {
      text += name.str() + ";";
    }
    void enter(llvm::StringRef name) override { text += name.str() + "{"; }
    void leave() override { text += "}"; }
    std::string text;
  } printer;

  Tape tape;
  Twice model(createLinear(tape, "shared"));
  model.visit(printer);
  EXPECT_EQ(printer.text, "first{weights;bias;}second{weights;bias;}");
  EXPECT_EQ(model.parameters(),
            (std::vector<Symbol>{model.layer.weights(), model.layer.bias()}));
}
