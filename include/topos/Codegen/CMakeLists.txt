set(LLVM_TARGET_DEFINITIONS Passes.td)
tablegen(MLIR Passes.h.inc -gen-pass-decls -name Codegen)
add_custom_target(ToposCodegenPassesIncGen DEPENDS ${TABLEGEN_OUTPUT})
