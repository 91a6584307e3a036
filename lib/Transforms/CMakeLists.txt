topos_add_library(Derivatives
  SOURCES AutodiffPass.cpp InlineCallsPass.cpp
  LINK ToposDialectRules
  DEPENDS ToposDerivativesPassesIncGen
)
