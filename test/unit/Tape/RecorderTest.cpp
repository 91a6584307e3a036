//===- RecorderTest.cpp - Recording with dynamic extents ------------------===//

#include "Helpers.h"

#include "mlir/IR/Verifier.h"

using namespace topos;
using namespace topos::test;
using mlir::Value;

static constexpr int64_t kDynamic = TensorSpec::kDynamic;

namespace {
struct DynamicRecording : ::testing::Test {
  Recorder recorder{"main"};
  mlir::Location location = mlir::UnknownLoc::get(recorder.getContext());
  Value x = must(recorder.addArgument({ElementType::F64, kDynamic}, location));
  Value count = must(recorder.recordExtent(x, 0, location));
};
} // namespace

TEST_F(DynamicRecording, ExpectGivesJustTheShapeThatItNames) {
  Value fixed = must(recorder.recordLeaf(f64(2, {1, 2}), location));
  EXPECT_EQ(must(recorder.recordExpect(x, 2, {}, location)).getType(),
            fixed.getType());
  EXPECT_EQ(
      must(recorder.recordExpect(fixed, kDynamic, count, location)).getType(),
      x.getType());
}

TEST_F(DynamicRecording, RefusesWhatIsNoIndexAndRecordsNothing) {
  size_t ops = recorder.getBlock().getOperations().size();
  EXPECT_EQ(toString(recorder.recordExtent(x, 1, location).takeError()),
            "tensor<?xf64> has no axis 1");
  EXPECT_EQ(
      toString(recorder.recordTensorOf(x, location).takeError()),
      "the number of indices must be 1, but the values are (tensor<?xf64>)");
  EXPECT_TRUE(errorToBool(recorder.recordAtMost(count, x, "", location)));
  EXPECT_TRUE(errorToBool(
      recorder.recordExpect(x, kDynamic, {}, location).takeError()));
  EXPECT_EQ(recorder.getBlock().getOperations().size(), ops);
}

TEST_F(DynamicRecording, AScanTakesAnIndexForEachDynamicExtent) {
  Recorder body = recorder.nest("body");
  must(body.addArgument({ElementType::F64, {}}, location));
  Value row = must(body.addArgument({ElementType::F64, kDynamic}, location));
  Recorder::Scan scan{body.finish(row), {}, x, x, kDynamic};
  scan.sizes = count;
  EXPECT_EQ(toString(recorder.recordScan(scan, location).takeError()),
            "the number of indices must be 2, but the values are (index)");

  llvm::SmallVector<Value> sizes = {count, count};
  scan.sizes = sizes;
  Value rows = must(recorder.recordScan(scan, location))->getResult(0);
  EXPECT_EQ(
      rows.getType(),
      llvm::cast<mlir::ShapedType>(x.getType()).clone({kDynamic, kDynamic}));
  recorder.finish(rows);
  EXPECT_TRUE(succeeded(mlir::verify(recorder.getModule())));
}
