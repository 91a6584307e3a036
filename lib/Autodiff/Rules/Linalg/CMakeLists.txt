topos_add_library(LinalgRules
  SOURCES
    Convolutions.cpp
    Linalg.cpp
    LinalgBody.cpp
    LinalgSweeps.cpp
    Packing.cpp
    Windows.cpp
  LINK ToposAutodiff
)
