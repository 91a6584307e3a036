//===- CodeCacheTest.cpp - The cache, when loading goes wrong -------------===//

#include "JIT/Steps.h"

#include "mlir/IR/OwningOpRef.h"
#include "gtest/gtest.h"

#include <cstdlib>
#include <filesystem>
#include <unistd.h>

using namespace topos;
using llvm::Error;

namespace {

class CodeCache : public testing::Test {
protected:
  void SetUp() override {
    setenv("TOPOS_CACHE_DIR", folder.c_str(), 1);
    setenv("TOPOS_CACHE_SIZE", "1m", 1);
  }
  void TearDown() override {
    setenv("TOPOS_CACHE_SIZE", "0", 1);
    std::filesystem::remove_all(folder);
  }

  /// The library that loads, if a compile gives `fresh` and `refused` does not
  /// load.
  std::string get(const std::string &fresh, const std::string &refused = "") {
    std::string library;
    auto compile = [&] {
      if (deletesFolder)
        std::filesystem::remove_all(folder);
      library = fresh;
      return Error::success();
    };
    auto load = [&]() -> Error {
      if (library == refused)
        return llvm::createStringError("refused");
      return Error::success();
    };
    if (Error error = loadThroughCache(*module, {}, {}, library, compile, load))
      return toString(std::move(error));
    return library;
  }

  std::string folder = testing::TempDir() + "cache-" + std::to_string(getpid());
  bool deletesFolder = false;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
};

TEST_F(CodeCache, KeepsOnlyWhatLoads) {
  EXPECT_EQ(get("first", /*refused=*/"first"), "refused");
  EXPECT_EQ(get("second"), "second");
  EXPECT_EQ(get("third"), "second");
  EXPECT_EQ(get("fourth", /*refused=*/"second"), "fourth");
  EXPECT_EQ(get("fifth"), "fourth");
}

TEST_F(CodeCache, MayBeDeletedDuringACompile) {
  deletesFolder = true;
  EXPECT_EQ(get("first"), "first");
  EXPECT_EQ(get("second"), "second");
}

} // namespace
