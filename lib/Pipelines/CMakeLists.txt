topos_add_library(Pipelines
  SOURCES
    Registration.cpp
  LINK
    ToposDerivatives
    ToposDialect
)
