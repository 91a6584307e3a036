target_sources(ToposDialect PRIVATE
  InferShapes/Functions.cpp
  InferShapes/LocalRules.cpp
  InferShapes/Refinement.cpp
  InferShapes/Regions.cpp
  SparseUpdates.cpp
)
