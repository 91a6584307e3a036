//===- Group.cpp - Wraps each nest in a kernel ----------------------------===//

#include "topos/Codegen/Passes.h"

#include "Codegen/Group/Launch.h"
#include "Codegen/Kernel/Nest.h"

namespace topos {
#define GEN_PASS_DEF_GROUPPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

namespace {
struct GroupPass : topos::impl::GroupPassBase<GroupPass> {
  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation()))
      createLaunch(nest, nest.getResults());
    removeDeadResults(getOperation());
  }
};
} // namespace
