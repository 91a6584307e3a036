add_subdirectory(IR)

set(LLVM_TARGET_DEFINITIONS Passes.td)
tablegen(MLIR Passes.h.inc -gen-pass-decls -name Codegen)
add_custom_target(ToposCodegenPassesIncGen DEPENDS ${TABLEGEN_OUTPUT})

topos_add_library(Codegen
  SOURCES
    Buffers/Arena.cpp
    Buffers/AssignBuffers.cpp
    Buffers/Destinations.cpp
    Buffers/InPlace.cpp
    Buffers/LaunchBufferization.cpp
    Buffers/PlanWorkspace.cpp
    Buffers/Rebase.cpp
    Buffers/ReleaseBuffers.cpp
    Checks/Arithmetic.cpp
    Checks/CheckBuilder.cpp
    Checks/Hoisting.cpp
    Checks/InsertChecks.cpp
    Checks/Linalg.cpp
    Checks/Memory.cpp
    Checks/Ranges.cpp
    Checks/Shaped.cpp
    CostModel.cpp
    Emit/ContractionEmitter.cpp
    Emit/EmitKernels.cpp
    Emit/Evaluator.cpp
    Emit/Loops.cpp
    Emit/MapEmitter.cpp
    Emit/Packing.cpp
    Emit/Vectors.cpp
    Fusion/ChooseLayouts.cpp
    Fusion/Fuse.cpp
    Fusion/MergeNests.cpp
    Fusion/SinkSums.cpp
    IR/Access.cpp
    IR/Guards.cpp
    IR/Inline.cpp
    IR/KernelOps.cpp
    IR/Nest.cpp
    IR/Reduction.cpp
    IR/Schedules.cpp
    Normalize/BuildNests.cpp
    Normalize/Decompose.cpp
    Normalize/JoinPads.cpp
    Normalize/Lookups.cpp
    Normalize/Normalize.cpp
    Normalize/SliceRanks.cpp
    Normalize/Softmax.cpp
    Normalize/TensorLoops.cpp
    Schedule/BlockNests.cpp
    Schedule/Chains.cpp
    Schedule/ContractionPlanner.cpp
    Schedule/Explain.cpp
    Schedule/HoistPacking.cpp
    Schedule/InsertPolls.cpp
    Schedule/Launch.cpp
    Schedule/MapPlanner.cpp
    Schedule/Schedule.cpp
    Schedule/SplitReductions.cpp
    Stages.cpp
    Target.cpp
    ToLLVM/BindRuntime.cpp
    ToLLVM/ConvertToLLVM.cpp
    ToLLVM/Corners.cpp
    ToLLVM/LowerLoops.cpp
    ToLLVM/LowerMath.cpp
    ToLLVM/RuntimeBuilder.cpp
    ToLLVM/WeighLoops.cpp
  LINK
    ToposSimplify
  DEPENDS
    ToposCodegenPassesIncGen
    ToposKernelIncGen
)
# The stable_sort of libstdc++ 12 calls a function that its own headers deprecate.
target_compile_options(ToposCodegen PRIVATE -Wno-deprecated-declarations)
