//===- Planners.h - Chooses how a nest is to run ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_PLANNERS_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_PLANNERS_H

#include "Codegen/IR/Schedules.h"
#include "Codegen/Target.h"

namespace topos::kernel {

/// What a plan depends on, besides the nest.
struct PlanContext {
  /// How many lanes the widest type of `nest` leaves in a register.
  int64_t getVectorWidth(NestOp nest) const;
  /// The tasks to aim for, if `nest` takes `cycles`.
  int64_t countTasks(NestOp nest, double cycles) const;

  const Target &target;
  Numerics numerics;
  /// A nest in a blocked launch runs on one thread.
  bool mayFork = false;
  /// Whether the nest's data is spread over the cores' caches already.
  bool isAmongForks = false;
};

/// Says whether a schedule's B would be packed once, ahead of its many uses.
using PackedAhead = llvm::function_ref<bool(const ContractionSchedule &)>;

/// Plans `nest` in register tiles, if it is a contraction that gains from them.
/// A tile that it has already is kept.
std::optional<ContractionSchedule>
planContraction(NestOp nest, const PlanContext &context,
                PackedAhead isPackedAhead = {});

/// The cycles that `nest` would take in tiles whose lanes lie along its depth.
/// They are infinite unless it is a contraction of few columns.
double estimateAsInnerProducts(NestOp nest, const PlanContext &context);

/// Gives `nest` such tiles, if they beat `scheduleMap`. Returns whether they
/// do.
bool scheduleInnerProducts(NestOp nest, const PlanContext &context);

/// The cycles that `nest` would take after `scheduleMap`.
double estimateAsMap(NestOp nest, const PlanContext &context);

/// Schedules any nest, with vectors along the loop that suits its accesses.
void scheduleMap(NestOp nest, const PlanContext &context);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_PLANNERS_H
