set(LLVM_TARGET_DEFINITIONS Interfaces.td)
tablegen(MLIR Interfaces.h.inc -gen-op-interface-decls)
tablegen(MLIR Interfaces.cpp.inc -gen-op-interface-defs)
add_custom_target(ToposBatchingIncGen DEPENDS ${TABLEGEN_OUTPUT})
