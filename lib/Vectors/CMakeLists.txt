topos_add_library(Vectors
  SOURCES Accesses.cpp Expansions.cpp Lanes.cpp
)
