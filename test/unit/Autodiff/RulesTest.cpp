//===- RulesTest.cpp - What holds of every registered rule ----------------===//

#include "Fixture.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

using namespace mlir;
using namespace topos;

using Names = std::set<std::string>;

static std::string readSource(const Twine &path) {
  auto buffer = llvm::MemoryBuffer::getFile(TOPOS_SOURCE_DIR "/" + path);
  if (!buffer)
    llvm::report_fatal_error("cannot read " + path);
  return (*buffer)->getBuffer().str();
}

static bool isFloating(Value value) {
  return static_cast<bool>(getCotangentType(value.getType()));
}

/// Names operands a, b, c and so on, and results y and z.
static std::string spell(Operation *op, function_ref<bool(Value)> isListed) {
  std::string letters;
  for (OpOperand &operand : op->getOpOperands())
    if (isListed(operand.get()))
      letters += static_cast<char>('a' + operand.getOperandNumber());
  for (OpResult result : op->getResults())
    if (isListed(result))
      letters += static_cast<char>('y' + result.getResultNumber());
  return letters;
}

namespace {
struct Reads {
  std::string declared, used;
};

class RulesTest : public test::DerivativesTest {
protected:
  RulesTest() { context.loadDialect<LLVM::LLVMDialect>(); }

  /// The cases of the rules' lit tests.
  std::vector<OwningOpRef<ModuleOp>> parseCases() {
    std::vector<OwningOpRef<ModuleOp>> cases;
    for (StringRef dialect :
         {"Topos/topos", "Linalg/linalg", "Upstream/arith", "Upstream/math",
          "Linalg/packing", "Upstream/complex", "Upstream/vector",
          "Upstream/tensor", "Upstream/scf", "Upstream/func", "Upstream/llvm",
          "Buffers/memref"}) {
      std::string text =
          readSource("test/lit/Autodiff/Rules/" + dialect + ".mlir");
      for (StringRef piece : llvm::split(text, "// -----"))
        cases.push_back(parse(piece));
    }
    return cases;
  }

  /// The ops that have rules. All that share the rule of `linalg.generic` are
  /// named only if `withNamedOps`.
  Names getRegistered(bool withNamedOps) {
    Names names = {"linalg.generic"};
    for (RegisteredOperationName name : context.getRegisteredOperations())
      if (name.hasInterface<DifferentiableOpInterface>() &&
          (withNamedOps || !name.hasInterface<linalg::LinalgOp>()))
        names.insert(name.getStringRef().str());
    return names;
  }
};
} // namespace

/// Applies the reverse rule of a copy of `original` whose active operands are
/// the bits of `mask`. Returns nothing if that rule would not run.
static std::optional<Reads> observe(Operation *original, unsigned mask) {
  Location loc = original->getLoc();
  OpBuilder builder(original);
  OwningOpRef<scf::ExecuteRegionOp> scope =
      scf::ExecuteRegionOp::create(builder, loc, TypeRange());
  Block *block = builder.createBlock(&scope->getRegion());
  Operation *op = builder.clone(*original);

  SmallVector<Value> wrt, seeds;
  for (OpOperand &operand : op->getOpOperands()) {
    operand.set(block->addArgument(operand.get().getType(), loc));
    if ((mask >> operand.getOperandNumber() & 1) && isFloating(operand.get()))
      wrt.push_back(operand.get());
  }
  SmallVector<Value> outputs =
      llvm::filter_to_vector(ValueRange(op->getResults()), isFloating);
  for (Value output : outputs)
    seeds.push_back(
        block->addArgument(getCotangentType(output.getType()), loc));

  auto rules = cast<DifferentiableOpInterface>(op);
  FailureOr<Activity> activity = Activity::analyze(*block, wrt, outputs);
  if (failed(activity) || !activity->isActive(op) ||
      rules.needsDecomposition(*activity))
    return std::nullopt;
  SmallVector<Value> declared;
  rules.getReads(*activity, declared);

  Differentiator differentiator(chooseArithmetic);
  EXPECT_TRUE(succeeded(differentiator.pullBack(builder, outputs, seeds, wrt)));
  auto isUsed = [&](Value value) {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return user != op && !isa<tensor::DimOp>(user);
    });
  };
  return Reads{
      spell(op,
            [&](Value value) { return llvm::is_contained(declared, value); }),
      spell(op, isUsed)};
}

/// The ops of @f whose rules do all their reading themselves. What a loop or a
/// branch reads is up to the ops in it.
static SmallVector<Operation *> getReaders(func::FuncOp function) {
  return llvm::filter_to_vector(
      llvm::make_pointer_range(function.front()), [](Operation *op) {
        bool hasLoops = op->walk([](scf::YieldOp) {
                            return WalkResult::interrupt();
                          }).wasInterrupted();
        return isa<DifferentiableOpInterface>(op) && !hasLoops &&
               (!isa<func::CallOp>(op) ||
                cast<DifferentiableOpInterface>(op).getObstacle().empty());
      });
}

TEST_F(RulesTest, UseExactlyTheirReadSets) {
  int observed = 0;
  for (OwningOpRef<ModuleOp> &module : parseCases()) {
    for (Operation *op : getReaders(getF(*module))) {
      for (unsigned mask = 1; mask < 1U << op->getNumOperands(); ++mask) {
        std::optional<Reads> reads = observe(op, mask);
        if (!reads)
          continue;
        ++observed;
        EXPECT_EQ(reads->declared, reads->used)
            << op->getName().getStringRef().str() << ", active mask " << mask;
      }
    }
  }
  EXPECT_GT(observed, 300);
}

TEST_F(RulesTest, ToposOpsReadWhatTheirFormulasName) {
  // With every operand active. An op that is not listed reads nothing.
  std::map<std::string, std::string> expected = {
      {"mul", "ab"},       {"div", "by"},
      {"powf", "aby"},     {"maximum", "ab"},
      {"exp", "y"},        {"ln", "a"},
      {"sqrt", "y"},       {"tanh", "y"},
      {"sin", "a"},        {"cos", "a"},
      {"log1p", "a"},      {"expm1", "y"},
      {"erf", "a"},        {"erf_derivative", "ay"},
      {"matmul", "ab"},    {"gather", "b"},
      {"scatter", "b"},    {"log_softmax", "y"},
      {"logsumexp", "a"},  {"where", "a"},
      {"max_along", "ay"}, {"narrow_at", "b"},
      {"update_at", "c"}};
  std::map<std::string, std::string> found;
  for (OwningOpRef<ModuleOp> &module : parseCases()) {
    for (Operation *op : getReaders(getF(*module))) {
      std::optional<Reads> reads =
          isa<ToposDialect>(op->getDialect()) ? observe(op, ~0U) : std::nullopt;
      auto map = dyn_cast<MapOp>(op);
      StringRef name =
          map ? stringifyMapKind(map.getKind()) : op->getName().stripDialect();
      if (reads && !reads->used.empty())
        found[name.str()] = reads->used;
    }
  }
  EXPECT_EQ(found, expected);
}

/// The table in test/integration/numerics has a case for every topos op.
TEST_F(RulesTest, EachOfUpstreamHasACase) {
  Names missing;
  for (const std::string &name : getRegistered(/*withNamedOps=*/false))
    if (!StringRef(name).starts_with("topos."))
      missing.insert(name);
  for (OwningOpRef<ModuleOp> &module : parseCases())
    module->walk([&](Operation *op) {
      missing.erase(op->getName().getStringRef().str());
    });
  EXPECT_EQ(missing, Names());
}

TEST_F(RulesTest, CoverEveryToposOpButTheRequests) {
  Names missing;
  for (RegisteredOperationName name : context.getRegisteredOperations())
    if (isa<ToposDialect>(name.getDialect()) &&
        !name.hasInterface<DifferentiableOpInterface>())
      missing.insert(name.getStringRef().str());
  EXPECT_EQ(missing,
            (Names{"topos.grad", "topos.jvp", "topos.vjp", "topos.vmap"}));
}

TEST_F(RulesTest, AreWhatTheDocsList) {
  // A row is "| `dialect` | `op`, `op` | remarks |".
  llvm::Regex row("^\\| `([a-z]+)` \\| ([^|]+) \\|");
  std::string page = readSource("docs/reference/supported-ops.md");
  Names listed;
  for (StringRef line : llvm::split(page, '\n')) {
    SmallVector<StringRef> cells;
    if (row.match(line, &cells))
      for (StringRef op : llvm::split(cells[2], ", "))
        listed.insert((cells[1] + "." + op.trim('`')).str());
  }
  EXPECT_EQ(listed, getRegistered(/*withNamedOps=*/true));
}
