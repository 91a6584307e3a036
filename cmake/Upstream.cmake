# Finds MLIR 22 and defines ToposUpstream, through which every layer gets it.

if(NOT MLIR_DIR)
  find_program(TOPOS_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(TOPOS_LLVM_CONFIG)
    execute_process(COMMAND ${TOPOS_LLVM_CONFIG} --prefix
      OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
endif()
find_package(MLIR REQUIRED CONFIG HINTS ${llvm_prefix})
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Topos needs MLIR 22, but ${MLIR_DIR} holds MLIR "
    "${LLVM_PACKAGE_VERSION}. Point MLIR_DIR at <prefix>/lib/cmake/mlir of an MLIR 22.")
endif()

# MLIR identifies a trait by the compiler's spelling of its name. gcc and clang
# spell it differently, and with a mismatch hasTrait<>() is silently false.
get_target_property(mlir_ir_archive MLIRIR LOCATION)
file(STRINGS ${mlir_ir_archive} clang_spelling LIMIT_COUNT 1
  REGEX "getTypeName[A-Za-z]*\\(\\) \\[DesiredTypeName = ")
if(clang_spelling AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "This MLIR was built with clang, so Topos must be too, not with "
    "${CMAKE_CXX_COMPILER_ID}. Configure a new build folder with -DCMAKE_CXX_COMPILER=clang++-22.")
elseif(NOT clang_spelling AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "This MLIR was built with gcc, so Topos must be too, not with clang. "
    "Configure a new build folder with -DCMAKE_CXX_COMPILER=g++.")
endif()

add_library(ToposUpstream INTERFACE)
target_include_directories(ToposUpstream SYSTEM INTERFACE
  $<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS}> $<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS}>)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(ToposUpstream INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()

# Static and shared copies of MLIR in one process link, then abort: take one kind.
if(TARGET MLIR AND TARGET LLVM)
  target_link_libraries(ToposUpstream INTERFACE MLIR LLVM)
else()
  set(mlir_libraries ${MLIR_ALL_LIBS})
  list(FILTER mlir_libraries EXCLUDE REGEX "^MLIR$|CAPI|Shared$|^mlir_|^MLIR-C$|Runtime$")
  llvm_map_components_to_libnames(llvm_libraries
    ${LLVM_TARGETS_TO_BUILD} orcjit passes)
  target_link_libraries(ToposUpstream INTERFACE ${mlir_libraries} ${llvm_libraries})
endif()
