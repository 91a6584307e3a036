set(generated include/topos/Dialect)
topos_tablegen(ToposDialectIncGen include/topos/Dialect/Ops.td
  ${generated}/Dialect.h.inc "-gen-dialect-decls -dialect=topos"
  ${generated}/Dialect.cpp.inc "-gen-dialect-defs -dialect=topos"
  ${generated}/Types.h.inc "-gen-typedef-decls -typedefs-dialect=topos"
  ${generated}/Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=topos"
  ${generated}/Enums.h.inc -gen-enum-decls
  ${generated}/Enums.cpp.inc -gen-enum-defs
  ${generated}/Ops.h.inc -gen-op-decls
  ${generated}/Ops.cpp.inc -gen-op-defs
)
topos_tablegen(ToposDialectPassesIncGen include/topos/Dialect/Passes.td
  ${generated}/Passes.h.inc "-gen-pass-decls -name Dialect"
)

topos_add_library(Dialect
  SOURCES
    IR/Attributes.cpp
    IR/Dialect.cpp
    IR/ElementwiseOps.cpp
    IR/Ops.cpp
    IR/ReductionOps.cpp
    IR/RequestOps.cpp
    IR/RowOps.cpp
    IR/ShapeRule.cpp
    IR/SourceOps.cpp
    IR/ViewOps.cpp
    IR/WindowOps.cpp
    InferShapes/Functions.cpp
    InferShapes/LocalRules.cpp
    InferShapes/Refinement.cpp
    InferShapes/Regions.cpp
  LINK
    ToposSimplify
  DEPENDS
    ToposDialectIncGen
    ToposDialectPassesIncGen
)
