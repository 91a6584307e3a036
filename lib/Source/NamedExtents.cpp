//===- NamedExtents.cpp - What `topos.extents` says of an entry -----------===//

#include "Source/NamedExtents.h"
#include "Support/Extents.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

StringRef topos::getExtentName(func::FuncOp function, unsigned argument,
                               unsigned axis) {
  auto names = function.getArgAttrOfType<ArrayAttr>(argument, attr::kExtents);
  // The verifier could not count them if the argument had no rank.
  return names && axis < names.size() ? cast<StringAttr>(names[axis]).getValue()
                                      : "";
}

static void requireEqual(ImplicitLocOpBuilder &b, const Extent &actual,
                         const Extent &expected) {
  b.getContext()
      ->loadDialect<arith::ArithDialect, cf::ControlFlowDialect,
                    tensor::TensorDialect>();
  auto materialize = [&](const Extent &extent) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           extent.materialize(b, b.getLoc()));
  };
  Value lhs = materialize(actual), rhs = materialize(expected);
  std::string origins = describeMisfit(actual, expected);
  cf::AssertOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lhs, rhs),
      "extent {} differs from another of its name" +
          (origins.empty() ? ", which is " + kRightSide.str() : origins));
}

void topos::checkNamedExtents(func::FuncOp function) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  llvm::StringMap<Extent> firsts;
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    for (int64_t axis : llvm::seq(type ? type.getRank() : 0)) {
      StringRef name = getExtentName(function, argument.getArgNumber(), axis);
      if (name.empty())
        continue;
      Extent extent = Extent::of(argument, axis);
      const Extent &first = firsts.try_emplace(name, extent).first->second;
      if (!(extent == first))
        requireEqual(b, extent, first);
    }
  }
}
