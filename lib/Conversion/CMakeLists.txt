topos_tablegen(ToposConversionPassesIncGen include/topos/Conversion/Passes.td
  include/topos/Conversion/Passes.h.inc "-gen-pass-decls -name Conversion"
)

topos_add_library(Conversion
  SOURCES
    Elementwise.cpp
    LinalgBuilder.cpp
    Reductions.cpp
    Rows.cpp
    Sources.cpp
    SparseUpdates.cpp
    ToposToLinalg.cpp
    Views.cpp
  LINK
    ToposDialect
  DEPENDS
    ToposConversionPassesIncGen
)
