//===- TrainingTest.cpp - Modules, training steps and checkpoints ---------===//

#include "../Tape/Helpers.h"
#include "topos/NN/Checkpoints.h"
#include "topos/NN/Export.h"
#include "topos/NN/Layers.h"
#include "topos/Runtime/Context.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"

#include <cmath>

using namespace topos;
using namespace topos::test;

namespace {
/// `input` times one parameter, so that its gradient is the input's sum.
struct Scale : Layer {
  explicit Scale(const Scope &scope, double initial = 1)
      : Layer(scope), w(addParameter("w", fill({}, initial))) {}
  TapeValue express(const TapeValue &input) const override {
    return input * resolve(w).broadcastLike(input);
  }
  Symbol w;
};

/// Reads its result off its own embedding.
struct Tied : Layer {
  Tied(const Scope &scope, uint64_t seed)
      : Layer(scope), table(add<Embedding>("table", 3, 2, seed)) {
    share("head", table.weight());
  }
  TapeValue express(const TapeValue &input) const override {
    return nn::linear(table.express(input),
                      resolve(table.weight()).permute({1, 0}));
  }
  const Embedding &table;
};

class Files : public ::testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("topos-nn", folder));
  }
  void TearDown() override {
    EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  }
  std::string at(llvm::StringRef name) { return (folder + "/" + name).str(); }

  llvm::SmallString<64> folder;
};
} // namespace

static Scope inF64(const Tape &tape, llvm::StringRef path = {}) {
  return {tape, path, ElementType::F64};
}

static TapeValue total(const TapeValue &output, const TapeValue &) {
  return output.sum();
}

/// The parameter of a `Scale` after a step on each gradient.
static double descend(const Optimizer &optimizer, const Numbers &gradients) {
  Tape tape;
  Scale model(inF64(tape));
  TrainingStep step(tape, model, total, optimizer);
  for (double gradient : gradients)
    must(step({scalar(gradient), scalar(0)}));
  return valueOf(tape.resolve(model.w))[0];
}

TEST(Optimizers, FollowTheirFormulas) {
  EXPECT_EQ(descend(Sgd(0.25), {1, 2}), 1 - 0.25 * 3);
  EXPECT_EQ(descend(Sgd([](int64_t done) { return 1.0 + done; }), {1, 2}),
            1 - 1 - 4);
  Sgd heavy(0.25, 0.5);
  EXPECT_EQ(descend(heavy, {1, 2}), 1 - 0.25 * (1 + 2.5));
  heavy.isNesterov = true;
  EXPECT_EQ(descend(heavy, {1, 2}), 1 - 0.25 * (1.5 + 3.25));

  double first = 0.1 * 3 / (3 + 1e-8);
  double mean = (0.09 * 3 + 0.1 * -1) / (1 - 0.81);
  double variance = (0.000999 * 9 + 0.001) / (1 - 0.999 * 0.999);
  double second = 0.1 * mean / (std::sqrt(variance) + 1e-8);
  EXPECT_NEAR(descend(Adam(0.1), {3, -1}), 1 - first - second, 1e-13);
  AdamW decaying(0.1, 2);
  EXPECT_NEAR(descend(decaying, {3, -1}), (0.8 - first) * 0.8 - second, 1e-13);
  decaying.decays = [](auto, const TensorSpec &spec) {
    return !spec.shape.empty();
  };
  EXPECT_NEAR(descend(decaying, {3}), 1 - first, 1e-13);
}

TEST(Optimizers, ClipScaleAndFreeze) {
  Sgd optimizer(1);
  optimizer.clipNorm = 2;
  EXPECT_EQ(descend(optimizer, {-8, 1}), 1 + 2 - 1);
  optimizer.rateScale = [](llvm::StringRef name) {
    return name == "w" ? 0.5 : 0;
  };
  EXPECT_EQ(descend(optimizer, {1}), 0.5);
  AdamW frozen(1, 0.5);
  frozen.isFrozen = [](llvm::StringRef name) { return name == "w"; };
  EXPECT_EQ(descend(frozen, {1}), 1);
}

TEST(Optimizers, AddUpStepsThatA16BitParameterCannotShow) {
  Tape tape;
  Scale model({tape, "", ElementType::BF16});
  TrainingStep step(tape, model, total, Sgd(0x1p-12));
  Tensor one = must(parseTensor("bf16=1"));
  for (int i = 0; i < 64; ++i)
    must(step({one, one}));
  EXPECT_EQ(valueOf(tape.resolve(model.w)), Numbers{1 - 0x1p-6});
}

TEST(TrainingStep, KeepsTheTapeUpToDateAndTakesAnyBatch) {
  Tape tape;
  Scale model(inF64(tape));
  TapeValue doubled = tape.resolve(model.w) * 2;
  EXPECT_EQ(valueOf(doubled), Numbers{2});
  TrainingStep step(
      tape, model,
      [&](llvm::ArrayRef<TapeValue> batch) {
        return model.express(batch[0]).sum();
      },
      Sgd(1));
  EXPECT_EQ(must(step({f64(2, {1, 2})})), 3);
  EXPECT_EQ(valueOf(doubled), Numbers{-4});
  must(tape.assign(tape.resolve(model.w), scalar(5)));
  EXPECT_EQ(must(step({f64(3, {1, 1, 2})})), 20);
  EXPECT_EQ(valueOf(doubled), Numbers{2});
  EXPECT_EQ(step.getCount(), 2);
}

TEST(TrainingStep, ChangesNothingIfItFails) {
  Tape tape;
  Linear model(inF64(tape), 2, 3, 0);
  Numbers before = valueOf(tape.resolve(model.weights()));
  TrainingStep step(tape, model, nn::CrossEntropy(), Adam());
  Tensor input = f64({1, 2}, {1, 2});
  EXPECT_NE(
      toString(step({input, i32({3})}).takeError()).find("TrainingTest.cpp:"),
      std::string::npos);
  EXPECT_TRUE(isInvalid(step({input}).takeError(), "has 1 tensors"));
  EXPECT_TRUE(isInvalid(step({input, Tensor()}).takeError(), "null"));
  EXPECT_TRUE(
      isInvalid(step({scalar(1), i32({0})}).takeError(), "cannot multiply"));
  EXPECT_TRUE(isInvalid(
      TrainingStep(tape, model, total, Sgd(-1))({input, input}).takeError(),
      "the learning rate must be at least 0"));
  Adam endless;
  endless.b2 = 1;
  EXPECT_TRUE(isInvalid(
      TrainingStep(tape, model, total, endless)({input, input}).takeError(),
      "b2 must be at least 0 and below 1"));
  EXPECT_TRUE(isUnknownNode(
      TrainingStep(Tape(), model, total, Sgd(1))({input, input}).takeError()));
  EXPECT_EQ(valueOf(tape.resolve(model.weights())), before);
  EXPECT_EQ(step.getCount(), 0);
}

TEST(TrainingStep, ReadsASecondModelWithoutTrainingIt) {
  Tape tape;
  Scale student(inF64(tape, "student"));
  Sequential teacher(inF64(tape, "teacher"));
  Symbol known = teacher.add<Sequential>().add<Scale>(3).w;
  teacher.add<Dropout>(1);
  auto distil = [&](llvm::ArrayRef<TapeValue> batch) {
    TapeValue guess = student.express(batch[0]);
    Inference frozen(tape);
    return nn::SquaredError()(guess, teacher.express(batch[0]));
  };
  TrainingStep step(tape, student, distil, Sgd(0.25));
  EXPECT_EQ(must(step({scalar(1)})), 4);
  EXPECT_EQ(valueOf(tape.resolve(known)), Numbers{3});
  must(tape.assign(tape.resolve(known), scalar(5)));
  EXPECT_EQ(must(step({scalar(1)})), 9);
  // It takes the batch, the rate, the student's weight and the count.
  auto module = must(step.toModule("f", TensorSpec(ElementType::F64, {})));
  EXPECT_EQ(module->lookupSymbol<mlir::func::FuncOp>("f").getNumArguments(),
            4U);
}

TEST(TrainingStep, RefusesALayerThatCameLater) {
  Tape tape;
  Sequential model(inF64(tape));
  TrainingStep step(tape, model, total, Sgd(1));
  model.add<Scale>();
  EXPECT_TRUE(
      isInvalid(step({scalar(1), scalar(1)}).takeError(), "add its layers"));
}

TEST(TrainingStep, TakesItsStateWithIt) {
  Tape tape;
  Linear model(inF64(tape), 200, 200, 0);
  size_t before = llvm::sys::Process::GetMallocUsage();
  for (int round = 0; round < 50; ++round)
    must(TrainingStep(tape, model, total, Adam())
             .toModule("f", {{ElementType::F64, 200}, {ElementType::F64, 1}}));
  // The moments of all would take 32 MB.
  EXPECT_LT(llvm::sys::Process::GetMallocUsage(), before + 12'000'000);
}

TEST(Layers, DoNotKeepTheirTapeAlive) {
  std::optional<Linear> layer;
  {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    Tape tape(&context);
    layer.emplace(inF64(tape), 1, 1, 0);
  }
  EXPECT_TRUE(isUnknownNode(layer->express(Tape().input(f64(1, {1}))).check()));
}

TEST(Training, TurnsDropoutOnWithANewMaskAtEachStep) {
  Tape tape;
  Dropout model(tape, 0.25);
  Tensor ones = f64(10000, Numbers(10000, 1));
  EXPECT_EQ(valueOf(model.express(tape.input(ones)).sum()), Numbers{10000});
  TrainingStep step(tape, model, total, Sgd(1));
  double first = must(step({ones, ones}));
  EXPECT_NE(first, 10000);
  EXPECT_NEAR(first, 10000, 250);
  EXPECT_NE(must(step({ones, ones})), first);
}

TEST(Training, MovesABatchNormsStatisticsAtEachUse) {
  Tape tape;
  BatchNorm norm(inF64(tape), 1, /*momentum=*/0.5, /*eps=*/0);
  TapeValue x = tape.input(f64({2, 1}, {2, 6}));
  TapeValue inferred = norm.express(x);
  EXPECT_EQ(valueOf(inferred), (Numbers{2, 6}));
  {
    Training training(tape, nn::makeKey(tape, 0));
    EXPECT_EQ(valueOf(norm.express(x)), (Numbers{-1, 1}));
    norm.express(x);
    must(training.assignBuffers());
  }
  // The mean went from 0 to 2 and 3, and the variance from 1 to 4.5 and 6.25.
  EXPECT_DOUBLE_EQ(valueOf(inferred)[1], (6 - 3) / 2.5);
  EXPECT_EQ(valueOf(norm.express(x)), valueOf(inferred));
  EXPECT_EQ(norm.parameters().size(), 2U);
}

TEST_F(Files, ALayerThatCouldNotBeMadeSaysWhyAtEveryUse) {
  Tape tape;
  auto scope = [&](const char *name) {
    return Scope(tape, name, ElementType::F32, {"user.cpp", 7});
  };
  Linear taken(scope("taken"), 2, 2, 0), twice(scope("taken"), 2, 2, 0);
  Linear empty(scope("a"), 0, 2, 0);
  Conv2d uneven(scope("b"), 3, 4, 1, 0, {1, 0, 1, 2});
  Mlp none(scope("c"), {2}, 0);
  MultiHeadAttention split(scope("d"), 5, 2, 0);
  LayerNorm unsafe(scope("e"), 2, -1);
  BatchNorm restless(scope("f"), 2, 5);
  std::pair<const Module *, const char *> cases[] = {
      {&unsafe, "user.cpp:7: eps must be at least 0"},
      {&restless, "user.cpp:7: the momentum must be between 0 and 1"},
      {&twice, "already has a parameter 'taken.weight'"},
      {&empty, "user.cpp:7: a layer's sizes must be positive"},
      {&uneven, "user.cpp:7: 3 inputs and 4 outputs do not make 2 groups"},
      {&none, "user.cpp:7: an Mlp needs"},
      {&split, "user.cpp:7: a width of 5 does not make 2 heads"}};
  Tensor input = must(parseTensor("2x2xf32=1"));
  for (auto [model, text] : cases) {
    EXPECT_TRUE(isInvalid(model->express(tape.input(input)).check(), text));
    EXPECT_TRUE(isInvalid(save(at("model"), tape, *model), text));
    EXPECT_TRUE(isInvalid(
        TrainingStep(tape, *model, total, Adam())({input, input}).takeError(),
        text));
  }
}

TEST_F(Files, HoldATiedWeightOnceUnderBothNames) {
  Tape tape;
  Tied saved(inF64(tape, "a"), 1), fresh(inF64(tape, "b"), 2);
  must(save(at("tied"), tape, saved));
  Safetensors file = must(Safetensors::open(at("tied")));
  EXPECT_EQ(llvm::join(file.getNames(), " "), "head table.weight");
  EXPECT_EQ(file.getStoredName("head"), "table.weight");

  TapeValue tokens = tape.input(i32({0, 2}));
  TapeValue logits = fresh.express(tokens);
  EXPECT_NE(valueOf(logits), valueOf(saved.express(tokens)));
  must(restore(at("tied"), tape, fresh));
  EXPECT_EQ(valueOf(logits), valueOf(saved.express(tokens)));
}

TEST_F(Files, ThatDoNotFitAreRefusedOrReadInPart) {
  Tape tape;
  Mlp saved(inF64(tape, "a"), {2, 3, 4, 5}, 1),
      fresh(inF64(tape, "b"), {2, 3, 1}, 2);
  must(save(at("mlp"), tape, saved));
  auto weights = [&](const Module &model, size_t position) {
    return valueOf(tape.resolve(model.parameters()[position]));
  };
  Numbers first = weights(fresh, 0), head = weights(fresh, 2);
  EXPECT_TRUE(isInvalid(
      restore(at("mlp"), tape, fresh),
      "'layers.1.bias' is 4xf64, not 1xf64; 'layers.2.bias' is extra"));
  EXPECT_EQ(weights(fresh, 0), first);

  std::vector<std::string> skipped;
  RestoreOptions options;
  options.skipped = &skipped;
  must(restore(at("mlp"), tape, fresh, options));
  EXPECT_EQ(skipped.size(), 4U);
  EXPECT_EQ(weights(fresh, 0), weights(saved, 0));
  EXPECT_EQ(weights(fresh, 2), head);
  EXPECT_TRUE(
      isInvalid(restore(at("mlp"), tape, Mlp({tape, "c"}, {2, 3}, 0), options),
                "is 2x3xf64, not 2x3xf32"));

  Linear last(inF64(tape, "d"), 4, 5, 0);
  EXPECT_TRUE(isInvalid(restore(at("mlp"), tape, last, options),
                        "'weight' is missing"));
  options.rename = [](llvm::StringRef name) {
    return "layers.2." + name.str();
  };
  must(restore(at("mlp"), tape, last, options));
  EXPECT_EQ(weights(last, 1), weights(saved, 5));
  EXPECT_NE(toString(restore(at("absent"), tape, last)).find("absent"),
            std::string::npos);
}

template <typename Function>
static Function *findSymbol(const std::string &library, const char *name) {
  return reinterpret_cast<Function *>(
      llvm::sys::DynamicLibrary::getPermanentLibrary(library.c_str())
          .getAddressOfSymbol(name));
}
using Initialize = int(void **);
using Load = int(void **, const char *, const topos_context *);
using Call = int(void **, const topos_context *);

TEST_F(Files, ExportedModelsRunAndLoadWhatWasSaved) {
  Tape tape;
  Sequential model(inF64(tape));
  const Scale &scale = model.add<Scale>(3);
  model.add<MaxPool>(nn::Pair(1, 2), nn::PoolOptions{1});
  ModelExportOptions options;
  std::string library = options.libraryPath = at("model.so");
  must(exportModel(tape, model,
                   {{"one", {ElementType::F64, {1, 3}}},
                    {"again", {ElementType::F64, {1, 3}}},
                    {"two", {ElementType::F64, {2, 2}}}},
                   options));
  must(tape.assign(tape.resolve(scale.w), scalar(10)));
  must(save(at("weights"), tape, model));

  Numbers input = {1, 4, 5, 2}, output(2);
  double w = 0;
  void *buffers[] = {input.data(), &w, output.data()};
  ASSERT_EQ(findSymbol<Initialize>(library, "one_init")(buffers), TOPOS_OK);
  ASSERT_EQ(findSymbol<Call>(library, "again_call")(buffers, nullptr),
            TOPOS_OK);
  EXPECT_EQ(output, (Numbers{12, 15}));
  ASSERT_EQ(findSymbol<Load>(library, "two_load")(
                buffers, at("weights").c_str(), nullptr),
            TOPOS_OK);
  ASSERT_EQ(findSymbol<Call>(library, "two_call")(buffers, nullptr), TOPOS_OK);
  EXPECT_EQ(output, (Numbers{40, 50}));
}

TEST_F(Files, AnExportedStepGoesOnFromACheckpoint) {
  Tape tape;
  Scale model(inF64(tape));
  TrainingStep step(tape, model, total, Sgd(0.25, 0.5));
  ModelExportOptions options;
  options.embedsWeights = false;
  std::string library = options.libraryPath = at("step.so");
  TensorSpec number(ElementType::F64, {});
  must(exportStep(step, "train", {number, number}, options));
  must(step({scalar(1), scalar(0)}));
  must(save(at("state"), step));

  double input = 2, target = 0, rate = 0.25, w = 0, velocity = 0, loss = 0;
  int64_t count = 0;
  void *buffers[] = {&input, &target, &rate, &w, &count, &velocity, &loss};
  EXPECT_EQ(findSymbol<Initialize>(library, "train_init"), nullptr);
  ASSERT_EQ(findSymbol<Load>(library, "train_load")(
                buffers, at("state").c_str(), nullptr),
            TOPOS_OK);
  ASSERT_EQ(findSymbol<Call>(library, "train_call")(buffers, nullptr),
            TOPOS_OK);
  EXPECT_EQ((Numbers{loss, w, velocity}),
            (Numbers{1.5, 0.75 - 0.25 * 2.5, 2.5}));
  EXPECT_EQ(count, 2);

  Scale other(inF64(tape, "other"), 7);
  library = options.libraryPath = at("other.so");
  must(exportModel(tape, other, {{"scale", number}}, options));
  void *alone[] = {&input, &w, &loss};
  ASSERT_EQ(findSymbol<Load>(library, "scale_load")(alone, at("state").c_str(),
                                                    nullptr),
            TOPOS_OK);
  must(restore(at("state"), tape, other));
  EXPECT_EQ((Numbers{w, valueOf(tape.resolve(other.w))[0]}),
            (Numbers{0.75, 0.75}));
}
