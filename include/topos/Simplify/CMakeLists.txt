set(LLVM_TARGET_DEFINITIONS Passes.td)
tablegen(MLIR Passes.h.inc -gen-pass-decls -name Simplify)
add_custom_target(ToposSimplifyPassesIncGen DEPENDS ${TABLEGEN_OUTPUT})
