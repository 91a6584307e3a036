//===- ExportTest.cpp - Exporting a module from C++ -----------------------===//

#include "topos/Execution/Export.h"
#include "topos/Execution/Source.h"
#include "topos/Pipelines/Registration.h"
#include "topos/Runtime/Context.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "gtest/gtest.h"

#include <array>
#include <dlfcn.h>
#include <string>

using namespace llvm;
using namespace topos;

static constexpr StringLiteral kModule = R"mlir(
func.func @first(%w: f32 {topos.parameter = "layers.0.weight"}) { return }
func.func @second(%w: f32 {topos.parameter = "layers.0.weight"}) { return }
)mlir";

TEST(Export, EntriesInitializeAndLoadTheirParameters) {
  SmallString<128> folder;
  ASSERT_FALSE(sys::fs::createUniqueDirectory("topos", folder));
  scope_exit removal(
      [&] { EXPECT_FALSE(sys::fs::remove_directories(folder)); });
  std::string checkpoint = (folder + "/weights").str();
  cantFail(writeToOutput(checkpoint, [](raw_ostream &stream) {
    writeSafetensors({{"layers.0.weight", cantFail(parseTensor("f32=7"))}},
                     stream);
    return Error::success();
  }));

  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry);
  auto module = cantFail(parseModule({kModule, "test"}, context));
  std::vector<std::string> asked;
  ExportOptions options;
  options.libraryPath = (folder + "/model.so").str();
  options.entries = {{"first", {}}, {"second", {}}};
  options.getParameter = [&](StringRef name) {
    asked.emplace_back(name);
    return parseTensor("f32=3");
  };
  ASSERT_EQ(toString(exportLibrary(*module, options)), "");
  EXPECT_EQ(asked, std::vector<std::string>{"layers.0.weight"});

  void *library = dlopen(options.libraryPath.c_str(), RTLD_NOW);
  ASSERT_TRUE(library) << dlerror();
  scope_exit closer([&] { dlclose(library); });
  for (const ExportEntry &entry : options.entries) {
    auto *init = reinterpret_cast<int (*)(void **)>(
        dlsym(library, (entry.function + "_init").c_str()));
    auto *load =
        reinterpret_cast<int (*)(void **, const char *, const topos_context *)>(
            dlsym(library, (entry.function + "_load").c_str()));
    ASSERT_TRUE(init && load);
    float weight = 0;
    std::array<void *, 1> buffers = {&weight};
    EXPECT_EQ(init(buffers.data()), TOPOS_OK);
    EXPECT_EQ(weight, 3);
    EXPECT_EQ(load(buffers.data(), checkpoint.c_str(), nullptr), TOPOS_OK);
    EXPECT_EQ(weight, 7);
  }
}
