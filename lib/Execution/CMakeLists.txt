topos_add_library(Execution
  SOURCES
    CompiledFunction.cpp
    CpuFeatures.cpp
    Diagnostics.cpp
    Entry.cpp
    LoadedProgram.cpp
    MachineCode.cpp
    Signature.cpp
    Source.cpp
    SourceLimits.cpp
  LINK
    ToposPipelines
    ToposRuntime
    ToposTensor
)
# For the part of the runtime that only the compiler uses.
target_include_directories(ToposExecution PRIVATE ${Topos_SOURCE_DIR}/lib)
