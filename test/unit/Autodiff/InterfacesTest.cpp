//===- InterfacesTest.cpp - Differentiation as an embedder uses it --------===//

#include "topos/Autodiff/Interfaces.h"
#include "Fixture.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Sweeps.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Verifier.h"

#include <string>

using namespace mlir;
using namespace topos;

namespace {
/// The type and the ops of another dialect.
struct NumberType : Type::TypeBase<NumberType, Type, TypeStorage> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NumberType)
  using Base::Base;
  // NOLINTNEXTLINE(*-naming): MLIR fixes the name.
  static constexpr StringLiteral name = "test.number";
};

#define NUMBER_OP(Name, mnemonic)                                              \
  struct Name : Op<Name, OpTrait::OneResult> {                                 \
    MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Name)                         \
    using Op::Op;                                                              \
    static StringRef getOperationName() { return "test." mnemonic; }           \
    static ArrayRef<StringRef> getAttributeNames() { return {}; }              \
    [[maybe_unused]] static Value create(OpBuilder &builder, Location loc,     \
                                         ArrayRef<Value> operands) {           \
      return builder                                                           \
          .create(loc, builder.getStringAttr(getOperationName()), operands,    \
                  NumberType::get(loc.getContext()))                           \
          ->getResult(0);                                                      \
    }                                                                          \
  };
NUMBER_OP(ZeroOp, "zero")
NUMBER_OP(PlusOp, "plus")
NUMBER_OP(TimesOp, "times")
NUMBER_OP(ExpOp, "exp")
#undef NUMBER_OP

struct TestDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TestDialect)
  static StringRef getDialectNamespace() { return "test"; }
  explicit TestDialect(MLIRContext *context)
      : Dialect("test", context, TypeID::get<TestDialect>()) {
    addOperations<ZeroOp, PlusOp, TimesOp, ExpOp>();
    addTypes<NumberType>();
  }
  Type parseType(DialectAsmParser &parser) const override {
    return parser.parseKeyword("number") ? Type()
                                         : NumberType::get(getContext());
  }
  void printType(Type, DialectAsmPrinter &printer) const override {
    printer << "number";
  }
};

struct NumberCotangents
    : DifferentiableTypeInterface::ExternalModel<NumberCotangents, NumberType> {
  Value createZero(Type, OpBuilder &builder, Location loc, Value) const {
    return ZeroOp::create(builder, loc, {});
  }
  Value createAdd(Type, OpBuilder &builder, Location loc, Value lhs,
                  Value rhs) const {
    return PlusOp::create(builder, loc, {lhs, rhs});
  }
};

/// The rule of `test.exp`, which may forget to declare what it reads.
template <bool Declares>
struct ExpRule
    : DifferentiableOpInterface::ExternalModel<ExpRule<Declares>, ExpOp> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    if (Declares)
      reads.push_back(op->getResult(0));
  }
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Value y = op->getResult(0);
    OpBuilder &builder = sweep.getBuilder();
    Value g = sweep.getCotangent(y);
    Value dx = TimesOp::create(builder, op->getLoc(), {g, sweep.read(y)});
    sweep.contribute(op->getOperand(0), dx);
    return success();
  }
  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    Value y = op->getResult(0), tangent = sweep.getTangent(op->getOperand(0));
    sweep.setTangent(
        y, TimesOp::create(sweep.getBuilder(), sweep.getLoc(), {tangent, y}));
    return success();
  }
};

struct SilentRule : Rule<SilentRule, ExpOp> {
  LogicalResult reverse(Operation *, ReverseSweep &) const { return failure(); }
};

class InterfacesTest : public test::DerivativesTest {
protected:
  InterfacesTest() { context.loadDialect<TestDialect>(); }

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

constexpr StringLiteral kTwoUses = R"ir(
  !z = !test.number
  func.func @f(%z: !z, %unused: !z) -> (!z, !z) {
    %y = "test.exp"(%z) : (!z) -> !z
    return %y, %z : !z, !z
  })ir";
} // namespace

#define EXPECT_HAS(text, part)                                                 \
  EXPECT_TRUE(StringRef(text).contains(part)) << (text)

TEST_F(InterfacesTest, AForeignTypeSuppliesZeroAndAdd) {
  NumberType::attachInterface<NumberCotangents>(context);
  ExpOp::attachInterface<ExpRule<true>>(context);
  std::string reverse = differentiate(kTwoUses, DerivativeMode::Vjp);
  EXPECT_HAS(reverse, R"(%1 = "test.times"(%arg2, %0))");
  EXPECT_HAS(reverse, R"(%2 = "test.plus"(%arg3, %1))");
  EXPECT_HAS(reverse, R"(%3 = "test.zero"())");
  EXPECT_HAS(reverse, "return %0, %arg0, %2, %3");
  std::string forward = differentiate(kTwoUses, DerivativeMode::Jvp);
  EXPECT_HAS(forward, "return %0, %arg0, %1, %arg2");
}

TEST_F(InterfacesTest, AForeignTypePassesThroughControlFlow) {
  NumberType::attachInterface<NumberCotangents>(context);
  ExpOp::attachInterface<ExpRule<true>>(context);
  std::string reverse = differentiate(R"ir(
    !z = !test.number
    func.func @f(%a: !z, %b: !z, %c: i1, %n: index, %one: index) -> !z {
      %y = scf.for %i = %one to %n step %one iter_args(%h = %a) -> !z {
        %next = scf.if %c -> !z {
          %e = "test.exp"(%h) : (!z) -> !z
          scf.yield %e : !z
        } else {
          scf.yield %b : !z
        }
        scf.yield %next : !z
      }
      return %y : !z
    })ir",
                                      DerivativeMode::Vjp);
  EXPECT_HAS(reverse, "tensor<?x!test.number>");
  EXPECT_HAS(reverse, "test.plus");
}

TEST_F(InterfacesTest, AForeignTypeWithoutTheInterfaceIsRefused) {
  ExpOp::attachInterface<ExpRule<true>>(context);
  std::string error = differentiate(kTwoUses, DerivativeMode::Vjp);
  EXPECT_HAS(error, "type '!test.number' cannot carry a derivative");
}

TEST_F(InterfacesTest, AnUndeclaredReadIsRefused) {
  NumberType::attachInterface<NumberCotangents>(context);
  ExpOp::attachInterface<ExpRule<false>>(context);
  EXPECT_EQ(differentiate(kTwoUses, DerivativeMode::Vjp),
            "the rule of 'test.exp' reads a value outside its read set");
}

TEST_F(InterfacesTest, ARuleThatFailsIsReportedOnce) {
  NumberType::attachInterface<NumberCotangents>(context);
  SilentRule::attach(context);
  EXPECT_EQ(differentiate(kTwoUses, DerivativeMode::Vjp),
            "cannot differentiate 'test.exp': its reverse rule failed");
  EXPECT_EQ(differentiate(kTwoUses, DerivativeMode::Jvp),
            "'test.exp' op has no forward rule");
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
