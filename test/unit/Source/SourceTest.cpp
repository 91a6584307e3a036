//===- SourceTest.cpp - Bytecode in a host program ------------------------===//

#include "topos/Execution/Source.h"
#include "topos/Dialect/Dialect.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/ScopeExit.h"
#include "gtest/gtest.h"

#include <csignal>
#include <random>
#include <string>
#include <sys/wait.h>

using namespace llvm;
using namespace topos;

namespace {

constexpr StringLiteral kModule = R"mlir(
func.func private @scale(%x: tensor<3xi32>) -> tensor<3xi32> {
  %w = topos.leaf dense<[65, 66, 67]> : tensor<3xi32>
  %y = topos.mul %w, %x : tensor<3xi32>
  return %y : tensor<3xi32>
}

func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %y = call @scale(%x) : (tensor<3xi32>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}
)mlir";

/// The context has dialects that are in no registry, and threads that have
/// started, to verify the two functions.
struct Bytecode : testing::Test {
  Bytecode() {
    context.loadDialect<mlir::func::FuncDialect, ToposDialect>();
    auto module = cantFail(parseModule({kModule, "test.mlir"}, context));
    text = mlir::debugString(*module);
    raw_string_ostream stream(bytes);
    EXPECT_TRUE(succeeded(mlir::writeBytecodeToFile(*module, stream)));
  }

  /// The module's text, or the error's.
  std::string read(StringRef source) {
    auto module = parseModule({source, "stored"}, context);
    return module ? mlir::debugString(**module) : toString(module.takeError());
  }

  /// Returns how many of `count` damaged copies were more than MLIR refuses.
  int readDamagedCopies(int count) {
    std::mt19937 random(1);
    int crashes = 0;
    for (int i = 0; i < count; ++i) {
      std::string copy = bytes;
      size_t at = 4 + random() % (copy.size() - 4);
      if (i % 8 == 0)
        copy.resize(at);
      else
        copy[at] = static_cast<char>(i % 2 ? random() : copy[at] ^ 1 << i % 7);
      // Some damage gives another valid module.
      std::string outcome = read(copy);
      EXPECT_TRUE(StringRef(outcome).starts_with("module") ||
                  StringRef(outcome).starts_with(kDamaged))
          << outcome;
      crashes += StringRef(outcome).contains("reading it crashed");
    }
    return crashes;
  }

  static constexpr StringLiteral kDamaged =
      "stored: error: the bytecode is damaged";
  mlir::MLIRContext context;
  std::string text, bytes;
};

TEST_F(Bytecode, IsAnErrorIfDamagedAndLeavesTheHostAsItWas) {
  auto *onFault = +[](int) { ADD_FAILURE(); };
  auto *former = std::signal(SIGSEGV, onFault);
  EXPECT_GT(readDamagedCopies(300), 0);
  EXPECT_EQ(std::signal(SIGSEGV, former), onFault);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
  EXPECT_EQ(read(bytes), text);
}

TEST_F(Bytecode, IsReadByAHostThatIgnoresItsChildren) {
  auto *former = std::signal(SIGCHLD, SIG_IGN);
  scope_exit restore([&] { std::signal(SIGCHLD, former); });
  readDamagedCopies(20);
  EXPECT_EQ(read(bytes), text);
}

TEST_F(Bytecode, IsDamagedIfAConstantLacksElements) {
  // One of the bytes that are 4 * 3 + 1 is the extent, which becomes 9.
  std::string outcomes;
  for (size_t at = 0; at < bytes.size(); ++at)
    if (bytes[at] == 4 * 3 + 1)
      outcomes += read(std::string(bytes).replace(at, 1, 1, 4 * 9 + 1));
  EXPECT_TRUE(StringRef(outcomes).contains("whose data does not fit"))
      << outcomes;
}

} // namespace
