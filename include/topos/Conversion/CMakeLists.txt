set(LLVM_TARGET_DEFINITIONS Passes.td)
tablegen(MLIR Passes.h.inc -gen-pass-decls -name Conversion)
add_custom_target(ToposConversionPassesIncGen DEPENDS ${TABLEGEN_OUTPUT})
