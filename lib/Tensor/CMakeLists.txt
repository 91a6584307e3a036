topos_add_library(Tensor
  SOURCES
    Npy.cpp
    OutputFiles.cpp
    Safetensors.cpp
    Tensor.cpp
    Text.cpp
)
