# Exported models carry the runtime. It is kept as bitcode, so that writing an
# object for any target needs neither a C compiler nor that target's headers.
find_program(TOPOS_BITCODE_COMPILER NAMES clang-22 clang HINTS ${LLVM_TOOLS_BINARY_DIR}
  DOC "A clang no newer than LLVM, for the runtime of exported models")
if(NOT TOPOS_BITCODE_COMPILER)
  message(WARNING "No clang was found, so this build will not be able to export models")
endif()

get_target_property(runtime_sources ToposRuntime SOURCES)
list(TRANSFORM runtime_sources REPLACE ".+" "#include \"Runtime/\\0\"\n")
string(JOIN "" whole_runtime ${runtime_sources})
file(CONFIGURE OUTPUT WholeRuntime.c CONTENT "${whole_runtime}")

# Sets `result` to the path of the bitcode, or to nothing without clang.
function(topos_build_runtime result triple)
  if(NOT TOPOS_BITCODE_COMPILER)
    return()
  endif()
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/Runtime-${triple}.bc)
  add_custom_command(OUTPUT ${bitcode}
    COMMAND ${TOPOS_BITCODE_COMPILER} --target=${triple} ${ARGN} -std=c11 -O2 -fPIC
      -ffreestanding -nostdlibinc -fno-stack-protector -ffp-contract=off
      -I${Topos_SOURCE_DIR}/include -I${Topos_SOURCE_DIR}/lib
      -MD -MF ${bitcode}.d -emit-llvm -c WholeRuntime.c -o ${bitcode}
    DEPFILE ${bitcode}.d COMMENT "Building the runtime for ${triple}" VERBATIM)
  set(${result} ${bitcode} PARENT_SCOPE)
endfunction()
topos_build_runtime(x86_runtime x86_64-linux-gnu -march=x86-64)
topos_build_runtime(aarch64_runtime aarch64-linux-gnu -mno-outline-atomics)

set(context_header ${Topos_SOURCE_DIR}/include/topos/Runtime/Context.h)
set(embedded
  topos::getContextHeader=${context_header}
  topos::getRuntimeForX86=${x86_runtime}
  topos::getRuntimeForAArch64=${aarch64_runtime})
set(script ${Topos_SOURCE_DIR}/cmake/EmbedFiles.cmake)
add_custom_command(OUTPUT Embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=Embedded.cpp -DHEADER=Export/Library.h
    "-DFILES=${embedded}" -P ${script}
  DEPENDS ${script} ${context_header} ${x86_runtime} ${aarch64_runtime} VERBATIM)

topos_add_library(Export
  SOURCES
    Export.cpp
    Header.cpp
    Interface.cpp
    Library.cpp
    Names.cpp
    Package.cpp
    ${CMAKE_CURRENT_BINARY_DIR}/Embedded.cpp
  LINK
    ToposBackend
    ToposSource
)
