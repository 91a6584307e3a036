set(generated lib/Codegen/Kernel)
topos_tablegen(ToposKernelIncGen lib/Codegen/Kernel/KernelOps.td
  ${generated}/KernelDialect.h.inc -gen-dialect-decls
  ${generated}/KernelDialect.cpp.inc -gen-dialect-defs
  ${generated}/KernelInterfaces.h.inc -gen-op-interface-decls
  ${generated}/KernelInterfaces.cpp.inc -gen-op-interface-defs
  ${generated}/KernelOps.h.inc -gen-op-decls
  ${generated}/KernelOps.cpp.inc -gen-op-defs
)
topos_tablegen(ToposCodegenPassesIncGen include/topos/Codegen/Passes.td
  include/topos/Codegen/Passes.h.inc "-gen-pass-decls -name Codegen"
)

topos_add_library(Codegen
  SOURCES
    Buffers/Arena.cpp
    Buffers/AssignBuffers.cpp
    Buffers/Destinations.cpp
    Buffers/LaunchBufferization.cpp
    Buffers/PlanWorkspace.cpp
    Buffers/ReleaseBuffers.cpp
    Checks/Arithmetic.cpp
    Checks/CheckBuilder.cpp
    Checks/Hoisting.cpp
    Checks/InsertChecks.cpp
    Checks/Linalg.cpp
    Checks/Memory.cpp
    Checks/Ranges.cpp
    Checks/Shaped.cpp
    Emit/ContractionEmitter.cpp
    Emit/ContractionPlan.cpp
    Emit/EmitKernels.cpp
    Emit/Evaluator.cpp
    Emit/InsertPolls.cpp
    Emit/Loops.cpp
    Emit/MapEmitter.cpp
    Emit/Packing.cpp
    Emit/Vectors.cpp
    Group/BlockNests.cpp
    Group/Blocks.cpp
    Group/Fuse.cpp
    Group/Group.cpp
    Group/HoistPacking.cpp
    Group/Launch.cpp
    Group/MergeNests.cpp
    Group/SinkSums.cpp
    Group/Split.cpp
    Group/SplitReductions.cpp
    Kernel/Access.cpp
    Kernel/Cycles.cpp
    Kernel/Guards.cpp
    Kernel/Inline.cpp
    Kernel/KernelOps.cpp
    Kernel/Nest.cpp
    Kernel/Reduction.cpp
    Normalize/BuildNests.cpp
    Normalize/ChooseLayouts.cpp
    Normalize/Decompose.cpp
    Normalize/JoinPads.cpp
    Normalize/Lookups.cpp
    Normalize/Normalize.cpp
    Normalize/SliceRanks.cpp
    Normalize/Softmax.cpp
    Normalize/TensorLoops.cpp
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
