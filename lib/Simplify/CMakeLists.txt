topos_tablegen(ToposSimplifyPassesIncGen include/topos/Simplify/Passes.td
  include/topos/Simplify/Passes.h.inc "-gen-pass-decls -name Simplify"
)

topos_add_library(Simplify
  SOURCES
    Casts.cpp
    Checks.cpp
    ControlFlow.cpp
    Extents.cpp
    Folding.cpp
    Shaped.cpp
    Simplify.cpp
  DEPENDS
    ToposSimplifyPassesIncGen
)
