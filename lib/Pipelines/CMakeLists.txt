topos_add_library(Pipelines
  SOURCES
    Registration.cpp
  LINK
    ToposConversion
    ToposDerivatives
    ToposDialect
)
