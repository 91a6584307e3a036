topos_add_library(JIT
  SOURCES
    BufferChecks.cpp
    CacheFolder.cpp
    CodeCache.cpp
    CompiledFunction.cpp
    LoadedProgram.cpp
  LINK
    ToposBackend
    ToposSource
)
# The cache of compiled code tells one compiler from another by this.
target_link_options(ToposJIT INTERFACE LINKER:--build-id)
