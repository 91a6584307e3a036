topos_add_library(DialectRules
  SOURCES Algorithms.cpp DenseLayers.cpp Topos.cpp ToposTerm.cpp
  LINK ToposDialect ToposUpstreamRules
)
