//===- CompiledFunctionTest.cpp - Compiling and calling -------------------===//

#include "topos/Execution/CompiledFunction.h"
#include "topos/Execution/Source.h"
#include "topos/Pipelines/Registration.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"
#include "gtest/gtest.h"

#include <array>
#include <malloc.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace llvm;
using namespace topos;

namespace {

constexpr StringLiteral kModule = R"mlir(
func.func @square(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = topos.mul %x, %x : tensor<*xf32>
  return %y : tensor<*xf32>
}

func.func @cube(%x: tensor<256x256xf32> {topos.parameter = "x"}) -> tensor<256x256xf32> {
  %y = topos.matmul %x, %x : tensor<256x256xf32>, tensor<256x256xf32> -> tensor<256x256xf32>
  %z = topos.matmul %y, %x : tensor<256x256xf32>, tensor<256x256xf32> -> tensor<256x256xf32>
  return %z : tensor<256x256xf32>
}

func.func @update(%total: tensor<3xf32>, %table: tensor<3xf32>, %rows: tensor<3xi32>)
    -> (tensor<3xf32> {topos.in_place = 0}) {
  %s = topos.selection %rows vocab 3 : tensor<3xi32> -> !topos.selection<3x3>
  %picked = topos.gather %table, %s : tensor<3xf32>, !topos.selection<3x3> -> tensor<3xf32>
  %sum = topos.add %total, %picked : tensor<3xf32>
  return %sum : tensor<3xf32>
}

func.func @swap(%a: tensor<2xf32>, %b: tensor<2xf32>)
    -> (tensor<2xf32> {topos.in_place = 0}, tensor<2xf32> {topos.in_place = 1}) {
  return %b, %a : tensor<2xf32>, tensor<2xf32>
}

func.func @head(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %y = tensor.extract_slice %x[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @halves(%x: tensor<4xf32>, %none: tensor<0xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %low = tensor.extract_slice %x[0] [2] [1] : tensor<4xf32> to tensor<2xf32>
  %high = tensor.extract_slice %x[2] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %low, %high : tensor<2xf32>, tensor<2xf32>
}
)mlir";

/// The module and its context are gone by the time the function is called.
Expected<CompiledFunction> compile(StringRef entry,
                                   CompileOptions options = {}) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  auto module = cantFail(parseModule({kModule, "test.mlir"}, context));
  options.entry = entry;
  options.useCache = false;
  return CompiledFunction::compile(*module, options);
}

Tensor tensor(StringRef text) { return cantFail(parseTensor(text)); }

/// The results' text, or the error's.
std::string describe(Expected<std::vector<Tensor>> results) {
  if (!results)
    return toString(results.takeError());
  return join(map_to_vector(*results, to_string<Tensor>), " ");
}

bool cubesRightly(const CompiledFunction &cube, int value) {
  std::vector<Tensor> results = cantFail(cube.call(
      tensor("256x256xf32=" + std::to_string(value)), {/*threads=*/2}));
  return all_of(results[0].getValues<float>(), [&](float element) {
    return element == 256.0F * 256 * value * value * value;
  });
}

TEST(CompiledFunction, IsSpecializedOnTheGivenShapes) {
  EXPECT_EQ(toString(compile("square").takeError()),
            "argument 0 of @square is tensor<*xf32>, whose rank must be known: "
            "give the arguments' shapes");
  CompileOptions options;
  options.argumentSpecs = {{ElementType::F32, {1, 2}}};
  CompiledFunction square = cantFail(compile("square", options));
  EXPECT_EQ(square.getSignature().results[0].spec.str(), "1x2xf32");
  EXPECT_EQ(describe(square.call(tensor("1x2xf32=3,-4"))), "1x2xf32=9,16");

  EXPECT_EQ(describe(square.call({})), "@square takes 1 argument, but got 0");
  EXPECT_EQ(describe(square.call(Tensor())),
            "argument 0 of @square is a null tensor");
  EXPECT_EQ(describe(square.call(tensor("2xf32=1"))),
            "argument 0 of @square must be 1x2xf32, but got 2xf32");

  std::array<float, 2> x = {5, 6};
  std::array<float, 2> y = {};
  std::array<void *, 2> buffers = {x.data(), y.data()};
  cantFail(square.invoke(buffers.data()));
  EXPECT_EQ(y, (std::array<float, 2>{25, 36}));
}

TEST(CompiledFunction, TakesAndGivesDynamicExtents) {
  CompiledFunction head = cantFail(compile("head"));
  EXPECT_EQ(describe(head.call({tensor("3xf32=1,2,3"), tensor("index=2")})),
            "2xf32=1,2");
  EXPECT_EQ(describe(head.call({tensor("5xf32=7"), tensor("index=4")})),
            "4xf32=7,7,7,7");
  EXPECT_TRUE(errorToBool(head.invoke(nullptr)));
}

TEST(CompiledFunction, UpdatesInPlaceOnlyIfEveryIndexIsRight) {
  CompiledFunction update = cantFail(compile("update"));
  Tensor total = tensor("3xf32=1,2,3");
  Tensor table = tensor("3xf32=10,20,30");
  std::string message =
      describe(update.call({total, table, tensor("3xi32=0,1,77")}));
  EXPECT_TRUE(StringRef(message).contains("77")) << message;
  EXPECT_EQ(to_string(total), "3xf32=1,2,3");

  auto results = cantFail(update.call({total, table, tensor("3xi32=2,1,0")}));
  EXPECT_EQ(results[0].getData(), total.getData());
  EXPECT_EQ(to_string(total), "3xf32=31,22,13");
  EXPECT_EQ(describe(update.call({total, total, tensor("3xi32=2,0,0")})),
            "3xf32=44,53,44");
}

TEST(CompiledFunction, RefusesToUpdateOneTensorTwice) {
  CompiledFunction swap = cantFail(compile("swap"));
  Tensor a = tensor("2xf32=1,2");
  EXPECT_EQ(describe(swap.call({a, a})),
            "argument 1 of @swap overlaps argument 0, and both are updated in "
            "place");
  EXPECT_EQ(describe(swap.call({a, tensor("2xf32=3,4")})),
            "2xf32=3,4 2xf32=1,2");
}

/// The error's text, or nothing.
std::string invoke(const CompiledFunction &function, ArrayRef<void *> buffers) {
  return toString(function.invoke(buffers.data()));
}

TEST(CompiledFunction, RefusesAResultOverAnotherBuffer) {
  CompiledFunction halves = cantFail(compile("halves"));
  std::array<float, 8> all = {1, 2, 3, 4};
  float *x = all.data();
  EXPECT_EQ(invoke(halves, {x, nullptr, x + 3, x + 6}),
            "result 0 of @halves in buffer 2 overlaps argument 0 of @halves in "
            "buffer 0");
  EXPECT_EQ(invoke(halves, {x, nullptr, x + 5, x + 4}),
            "result 1 of @halves in buffer 3 overlaps result 0 of @halves in "
            "buffer 2");
  EXPECT_EQ(all, (std::array<float, 8>{1, 2, 3, 4}));

  // Buffers may touch, and an empty one may lie anywhere.
  EXPECT_EQ(invoke(halves, {x, x + 5, x + 6, x + 4}), "");
  EXPECT_EQ(all, (std::array<float, 8>{1, 2, 3, 4, 3, 4, 1, 2}));
}

TEST(CompiledFunction, RefusesADonatedBufferOverAnother) {
  CompiledFunction update = cantFail(compile("update"));
  std::array<float, 6> zeros = {};
  float *x = zeros.data();
  EXPECT_EQ(invoke(update, {x, x + 2, x + 3, nullptr}),
            "argument 1 of @update in buffer 1 overlaps argument 0 of @update "
            "in buffer 0");
  // The other two are only read, and the result's pointer is ignored.
  EXPECT_EQ(invoke(update, {x, x + 3, x + 3, x + 3}), "");
}

TEST(CompiledFunction, RefusesBuffersThatCannotHoldATensor) {
  std::array<float, 9> all = {};
  float *x = all.data();
  char *odd = reinterpret_cast<char *>(x + 6) + 1;
  CompiledFunction halves = cantFail(compile("halves"));
  EXPECT_EQ(invoke(halves, {}), "argument 0 of @halves in buffer 0 is null");
  EXPECT_EQ(invoke(halves, {x, x, x + 4, odd}),
            "result 1 of @halves in buffer 3 is not aligned to its element");

  CompiledFunction head = cantFail(compile("head"));
  auto call = [&](int64_t extent, void *data) {
    return describe(head.call(
        {Tensor::borrow({ElementType::F32, extent}, data), tensor("index=0")}));
  };
  EXPECT_EQ(call(-1, x),
            "argument 0 of @head: -1xf32 has a negative or unknown extent");
  EXPECT_EQ(call(int64_t{1} << 62, x),
            "argument 0 of @head: 4611686018427387904xf32 is too large: over "
            "2^63 bytes");
  EXPECT_EQ(call(1, odd),
            "argument 0 of @head: its data is not aligned to its element");
}

TEST(CompiledFunction, MayBeCalledFromManyThreadsAndAfterFork) {
  CompiledFunction cube = cantFail(compile("cube"));
  EXPECT_EQ(cube.getSignature().arguments[0].parameter, "x");
  EXPECT_GT(cube.getWorkspaceSize(), 0U);
  std::vector<std::thread> callers;
  for (int value = 1; value <= 4; ++value)
    callers.emplace_back([&, value] {
      for (int round = 0; round < 20; ++round)
        EXPECT_TRUE(cubesRightly(cube, value));
    });
  for (std::thread &caller : callers)
    caller.join();

  pid_t child = fork();
  if (child == 0)
    _exit(cubesRightly(cube, 3) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CompiledFunction, AddsUpAProfile) {
  CompileOptions options;
  options.profile = true;
  CompiledFunction cube = cantFail(compile("cube", options));
  std::vector<KernelProfile> profile;
  for (int call = 0; call < 3; ++call)
    cantFail(cube.call(tensor("256x256xf32=1"), {/*threads=*/1, &profile}));
  int64_t flops = 0;
  for (const KernelProfile &kernel : profile) {
    EXPECT_EQ(kernel.launches % 3, 0);
    EXPECT_TRUE(StringRef(kernel.location).starts_with("test.mlir:"));
    flops += kernel.flops;
  }
  EXPECT_EQ(flops, int64_t{3} * 2 * 2 * 256 * 256 * 256);
}

TEST(CompiledFunction, GivesItsMemoryBack) {
  auto compileAndDrop = [](int times) {
    for (int i = 0; i < times; ++i)
      cantFail(cantFail(compile("swap"))
                   .call({tensor("2xf32=1"), tensor("2xf32=2")}));
    return static_cast<int64_t>(mallinfo2().uordblks);
  };
  int64_t before = compileAndDrop(10);
  EXPECT_LT(compileAndDrop(30) - before, 30 * 1024);
}

} // namespace
