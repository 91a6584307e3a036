//===- InterfacesTest.cpp - Differentiation as an embedder uses it --------===//

#include "topos/Autodiff/Interfaces.h"
#include "Fixture.h"
#include "topos/Autodiff/Sweeps.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/Verifier.h"

#include <string>

using namespace mlir;
using namespace topos;

namespace {
/// Complex numbers stand in for the type of another dialect.
struct ComplexCotangents
    : DifferentiableTypeInterface::ExternalModel<ComplexCotangents,
                                                 ComplexType> {
  Value createZero(Type type, OpBuilder &builder, Location loc, Value) const {
    return complex::ConstantOp::create(builder, loc, type,
                                       builder.getF32ArrayAttr({0, 0}));
  }
  Value createAdd(Type, OpBuilder &builder, Location loc, Value lhs,
                  Value rhs) const {
    return complex::AddOp::create(builder, loc, lhs, rhs);
  }
};

/// The rule of `complex.exp`, which may forget to declare what it reads.
template <bool Declares>
struct ExpRule : DifferentiableOpInterface::ExternalModel<ExpRule<Declares>,
                                                          complex::ExpOp> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    if (Declares)
      reads.push_back(op->getResult(0));
  }
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Value y = op->getResult(0);
    OpBuilder &builder = sweep.getBuilder();
    Value g = sweep.getCotangent(y);
    Value dx = complex::MulOp::create(builder, op->getLoc(), g, sweep.read(y));
    sweep.contribute(op->getOperand(0), dx);
    return success();
  }
  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    Value y = op->getResult(0), tangent = sweep.getTangent(op->getOperand(0));
    sweep.setTangent(y, complex::MulOp::create(sweep.getBuilder(),
                                               sweep.getLoc(), tangent, y));
    return success();
  }
};

class InterfacesTest : public test::DerivativesTest {
protected:
  InterfacesTest() { context.loadDialect<complex::ComplexDialect>(); }

  /// Returns the derivative of @f for both its arguments, or else the error.
  std::string differentiate(StringRef text, DerivativeMode mode) {
    OwningOpRef<ModuleOp> module = parse(text);
    std::string printed;
    llvm::raw_string_ostream stream(printed);
    ScopedDiagnosticHandler handler(
        &context, [&](Diagnostic &error) { stream << error; });
    auto added = Differentiator().addDerivative(getF(*module), mode, {0, 1});
    EXPECT_TRUE(succeeded(verify(*module))) << printed;
    if (succeeded(added))
      stream << *added->front();
    else
      EXPECT_EQ(module->getBody()->getOperations().size(), 1U);
    return printed;
  }
};

constexpr StringLiteral kTwoUses = R"(
  !z = complex<f32>
  func.func @f(%z: !z, %unused: !z) -> (!z, !z) {
    %y = complex.exp %z : !z
    return %y, %z : !z, !z
  })";
} // namespace

#define EXPECT_HAS(text, part)                                                 \
  EXPECT_TRUE(StringRef(text).contains(part)) << (text)

TEST_F(InterfacesTest, AForeignTypeSuppliesZeroAndAdd) {
  ComplexType::attachInterface<ComplexCotangents>(context);
  complex::ExpOp::attachInterface<ExpRule<true>>(context);
  std::string reverse = differentiate(kTwoUses, DerivativeMode::Vjp);
  EXPECT_HAS(reverse, "%1 = complex.mul %arg2, %0");
  EXPECT_HAS(reverse, "%2 = complex.add %arg3, %1");
  EXPECT_HAS(reverse, "%cst = complex.constant");
  EXPECT_HAS(reverse, "return %0, %arg0, %2, %cst");
  std::string forward = differentiate(kTwoUses, DerivativeMode::Jvp);
  EXPECT_HAS(forward, "return %0, %arg0, %1, %arg2");
}

TEST_F(InterfacesTest, AForeignTypePassesThroughControlFlow) {
  ComplexType::attachInterface<ComplexCotangents>(context);
  complex::ExpOp::attachInterface<ExpRule<true>>(context);
  std::string reverse = differentiate(R"(
    !z = complex<f32>
    func.func @f(%a: !z, %b: !z, %c: i1, %n: index, %one: index) -> !z {
      %y = scf.for %i = %one to %n step %one iter_args(%h = %a) -> !z {
        %next = scf.if %c -> !z {
          %e = complex.exp %h : !z
          scf.yield %e : !z
        } else {
          scf.yield %b : !z
        }
        scf.yield %next : !z
      }
      return %y : !z
    })",
                                      DerivativeMode::Vjp);
  EXPECT_HAS(reverse, "tensor<?xcomplex<f32>>");
  EXPECT_HAS(reverse, "complex.add");
}

TEST_F(InterfacesTest, AForeignTypeWithoutTheInterfaceIsRefused) {
  complex::ExpOp::attachInterface<ExpRule<true>>(context);
  std::string error = differentiate(kTwoUses, DerivativeMode::Vjp);
  EXPECT_HAS(error, "type 'complex<f32>' cannot carry a derivative");
}

TEST_F(InterfacesTest, AnUndeclaredReadIsRefused) {
  ComplexType::attachInterface<ComplexCotangents>(context);
  complex::ExpOp::attachInterface<ExpRule<false>>(context);
  EXPECT_EQ(differentiate(kTwoUses, DerivativeMode::Vjp),
            "the rule of 'complex.exp' reads a value outside its read set");
}

TEST_F(InterfacesTest, OneRuleGivesACotangentPerOperandButNoneForData) {
  OwningOpRef<ModuleOp> module = parse(R"(
    func.func @f(%x: tensor<2xf32>, %g: tensor<2xf32>) {
      %y = topos.where %x, %x, %x : tensor<2xf32>
      return
    })");
  Block &block = getF(*module).front();
  OpBuilder builder(block.getTerminator());
  Value g = block.getArgument(1);
  auto cotangents =
      Differentiator(chooseArithmetic).pullBackOp(builder, &block.front(), {g});
  ASSERT_TRUE(succeeded(cotangents));
  ASSERT_EQ(cotangents->size(), 3U);
  EXPECT_FALSE((*cotangents)[0]);
  EXPECT_EQ((*cotangents)[1].getDefiningOp<WhereOp>().getOnTrue(), g);
  EXPECT_EQ((*cotangents)[2].getDefiningOp<WhereOp>().getOnFalse(), g);
  EXPECT_TRUE(succeeded(verify(*module)));
}

TEST_F(InterfacesTest, ASweepGivesTheCotangentOfAnyValue) {
  OwningOpRef<ModuleOp> module = parse(R"(
    func.func @f(%x: f32, %g: f32) -> f32 {
      %a = arith.negf %x : f32
      %y = arith.negf %a : f32
      %later = arith.negf %y : f32
      return %y : f32
    })");
  Block &block = getF(*module).front();
  SmallVector<Value> values = llvm::map_to_vector(
      block.without_terminator(),
      [](Operation &op) -> Value { return op.getResult(0); });
  OpBuilder builder(block.getTerminator());
  Value g = block.getArgument(1);
  auto cotangents = Differentiator().pullBack(builder, values[1], g, values);
  ASSERT_TRUE(succeeded(cotangents));
  EXPECT_EQ((*cotangents)[0].getDefiningOp<arith::NegFOp>().getOperand(), g);
  EXPECT_EQ((*cotangents)[1], g);
  EXPECT_FALSE((*cotangents)[2]);
}
