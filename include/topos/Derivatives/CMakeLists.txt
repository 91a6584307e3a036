set(LLVM_TARGET_DEFINITIONS Passes.td)
tablegen(MLIR Passes.h.inc -gen-pass-decls -name Derivatives)
add_custom_target(ToposDerivativesPassesIncGen DEPENDS ${TABLEGEN_OUTPUT})
