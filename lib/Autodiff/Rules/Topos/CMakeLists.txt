topos_add_library(DialectRules
  SOURCES DenseLayers.cpp Topos.cpp ToposTerm.cpp
  LINK ToposDialect ToposUpstreamRules
)
