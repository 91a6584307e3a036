//===- Group.cpp - Wraps each nest in a kernel ----------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/IR/Nest.h"
#include "Codegen/Schedule/Launch.h"

#define DEBUG_TYPE "topos-group"

ALWAYS_ENABLED_STATISTIC(numKernels, "Nests wrapped in a launch");

namespace topos {
#define GEN_PASS_DEF_GROUPPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

namespace {
struct GroupPass : topos::impl::GroupPassBase<GroupPass> {
  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation())) {
      LOG_AT(nest) << "becomes a launch of " << nest.getNumResults()
                   << " results";
      createLaunch(nest, nest.getResults());
      ++numKernels;
    }
    removeDeadResults(getOperation());
  }
};
} // namespace
