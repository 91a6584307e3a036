topos_tablegen(ToposDerivativesPassesIncGen include/topos/Derivatives/Passes.td
  include/topos/Derivatives/Passes.h.inc "-gen-pass-decls -name Derivatives"
)

topos_add_library(Derivatives
  SOURCES
    Arith.cpp
    AutodiffPass.cpp
    DenseLayers.cpp
    Func.cpp
    Guards.cpp
    Indices.cpp
    InlineCallsPass.cpp
    Iteration.cpp
    Linalg.cpp
    LinalgBody.cpp
    LinalgSweeps.cpp
    Linearity.cpp
    LoopResiduals.cpp
    LoopRewrites.cpp
    Math.cpp
    Models.cpp
    Registration.cpp
    SCF.cpp
    Tabulation.cpp
    Tensor.cpp
    Topos.cpp
    ToposElementwise.cpp
    Trips.cpp
  LINK
    ToposAutodiff
    ToposDialect
  DEPENDS
    ToposDerivativesPassesIncGen
)
