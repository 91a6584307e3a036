set(generated include/topos/Autodiff)
topos_tablegen(ToposAutodiffIncGen include/topos/Autodiff/Interfaces.td
  ${generated}/OpInterfaces.h.inc -gen-op-interface-decls
  ${generated}/OpInterfaces.cpp.inc -gen-op-interface-defs
  ${generated}/TypeInterfaces.h.inc -gen-type-interface-decls
  ${generated}/TypeInterfaces.cpp.inc -gen-type-interface-defs
)

topos_add_library(Autodiff
  SOURCES
    Activity.cpp
    Arithmetic.cpp
    Differentiator.cpp
    Functions.cpp
    Inlining.cpp
    Interfaces.cpp
    Residuals.cpp
    Sweeps.cpp
    Totals.cpp
  DEPENDS
    ToposAutodiffIncGen
)
