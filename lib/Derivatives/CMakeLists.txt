topos_tablegen(ToposDerivativesPassesIncGen include/topos/Derivatives/Passes.td
  include/topos/Derivatives/Passes.h.inc "-gen-pass-decls -name Derivatives"
)

topos_add_library(Derivatives
  SOURCES
    AutodiffPass.cpp
    Func.cpp
    InlineCallsPass.cpp
    Models.cpp
    Registration.cpp
    Topos.cpp
    ToposElementwise.cpp
  LINK
    ToposAutodiff
    ToposDialect
  DEPENDS
    ToposDerivativesPassesIncGen
)
