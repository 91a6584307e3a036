topos_add_library(Tensor
  SOURCES
    Tensor.cpp
)
