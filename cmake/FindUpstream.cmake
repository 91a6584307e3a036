# Finds MLIR 22, for this build and for users of the installed package.

if(NOT MLIR_DIR)
  find_program(TOPOS_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(TOPOS_LLVM_CONFIG)
    execute_process(COMMAND ${TOPOS_LLVM_CONFIG} --prefix
      OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
endif()
find_package(MLIR REQUIRED CONFIG HINTS ${topos_mlir_hints} ${llvm_prefix})
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Topos needs MLIR 22, but ${MLIR_DIR} holds MLIR "
    "${LLVM_PACKAGE_VERSION}. Point MLIR_DIR at <prefix>/lib/cmake/mlir of an MLIR 22.")
endif()

# MLIR identifies a trait by the compiler's spelling of its name. gcc and clang
# spell it differently, and with a mismatch hasTrait<>() is silently false.
get_target_property(mlir_ir_archive MLIRIR LOCATION)
file(STRINGS ${mlir_ir_archive} clang_spelling LIMIT_COUNT 1
  REGEX "getTypeName[A-Za-z]*\\(\\) \\[DesiredTypeName = ")
if(NOT CMAKE_CXX_COMPILER_LOADED)
  # A project in C uses only Topos::C, which has no such trouble.
elseif(clang_spelling AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "This MLIR was built with clang, so code that uses it must be too, not with "
    "${CMAKE_CXX_COMPILER_ID}. Configure a new build folder with -DCMAKE_CXX_COMPILER=clang++-22.")
elseif(NOT clang_spelling AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "This MLIR was built with gcc, so code that uses it must be too, not with clang. "
    "Configure a new build folder with -DCMAKE_CXX_COMPILER=g++.")
endif()
