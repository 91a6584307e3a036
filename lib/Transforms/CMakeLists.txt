topos_add_library(Derivatives
  SOURCES AutodiffPass.cpp InlineCallsPass.cpp Requests.cpp Selection.cpp
  LINK ToposBatching ToposDialectRules
  DEPENDS ToposDerivativesPassesIncGen
)
