topos_add_library(Batching
  SOURCES Batcher.cpp ControlFlow.cpp Functions.cpp ToposOps.cpp UpstreamOps.cpp
  LINK ToposDialect
  DEPENDS ToposBatchingIncGen
)
