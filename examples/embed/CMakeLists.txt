# A project of its own, which uses an installed Topos. See docs/guide/embedding.md.
cmake_minimum_required(VERSION 3.25)
project(Geo LANGUAGES C CXX)

if(NOT TARGET Topos::Derivatives)
  find_package(Topos REQUIRED CONFIG)
endif()

include(${LLVM_CMAKE_DIR}/TableGen.cmake)
set(LLVM_TARGET_DEFINITIONS Geo.td)
set(includes EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS})
tablegen(MLIR Dialect.h.inc -gen-dialect-decls ${includes})
tablegen(MLIR Dialect.cpp.inc -gen-dialect-defs ${includes})
tablegen(MLIR Types.h.inc -gen-typedef-decls ${includes})
tablegen(MLIR Types.cpp.inc -gen-typedef-defs ${includes})
tablegen(MLIR Ops.h.inc -gen-op-decls ${includes})
tablegen(MLIR Ops.cpp.inc -gen-op-defs ${includes})

add_library(Geo STATIC Derivatives.cpp Dialect.cpp Lowering.cpp ${TABLEGEN_OUTPUT})
target_include_directories(Geo SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(Geo PUBLIC Topos::Autodiff)

# Differentiation alone: this links no code generator and no JIT.
add_executable(geo-opt geo-opt.cpp)
target_link_libraries(geo-opt PRIVATE Geo Topos::Derivatives)

add_executable(geo-run geo-run.cpp)
target_link_libraries(geo-run PRIVATE Geo Topos::Execution)
