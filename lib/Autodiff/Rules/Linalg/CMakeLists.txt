topos_add_library(LinalgRules
  SOURCES Linalg.cpp LinalgBody.cpp LinalgSweeps.cpp Packing.cpp Windows.cpp
  LINK ToposAutodiff
)
