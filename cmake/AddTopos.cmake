# The functions with which the project declares its targets.

# Not add_mlir_library: it ties a library to the shared LLVM or to the static one, while ours
# serve both the tools and the Python module (see Upstream.cmake). Including AddMLIR would also
# set a parent project's install folders.
include(TableGen)
set(LLVM_TABLEGEN_FLAGS ${Topos_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
list(TRANSFORM LLVM_TABLEGEN_FLAGS PREPEND -I)

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld-22 TOPOS_HAS_LLD_22)

# The flags that all C++ targets share, so that one precompiled header fits them.
function(topos_set_flags target)
  target_compile_options(${target} PRIVATE
    -fPIC -fvisibility-inlines-hidden -ffunction-sections -fdata-sections
    -ffp-contract=off -Wall -Wextra -Wno-unused-parameter)
  # Without a build type, optimize but keep assertions: released MLIR has none.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  if(TOPOS_HAS_LLD_22)
    target_link_options(${target} PRIVATE -fuse-ld=lld-22)
  endif()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${Topos_SOURCE_DIR}/include>)
  # Private headers are included by their path from lib.
  target_include_directories(${target} PRIVATE ${Topos_SOURCE_DIR}/lib)
  target_include_directories(${target} SYSTEM PRIVATE ${Topos_BINARY_DIR}/lib)
endfunction()

# Gives `target` MLIR, the generated headers and the precompiled header.
function(topos_use_upstream target)
  target_link_libraries(${target} PUBLIC ToposUpstream)
  target_include_directories(${target} SYSTEM PUBLIC
    $<BUILD_INTERFACE:${Topos_BINARY_DIR}/include>)
  if(TOPOS_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ToposPrecompiled)
  endif()
endfunction()

# Installs `target`, which users of the package know as Topos::<name>.
function(topos_install target name)
  if(TOPOS_INSTALL)
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} EXPORT ToposTargets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
      INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
endfunction()

# topos_add_library(Layer SOURCES ... [LINK ...] [DEPENDS ...] [NO_UPSTREAM])
# Declares ToposLayer and its alias Topos::Layer.
function(topos_add_library layer)
  cmake_parse_arguments(ARG "NO_UPSTREAM" "" "SOURCES;LINK;DEPENDS" ${ARGN})
  set(target Topos${layer})
  add_library(${target} STATIC ${ARG_SOURCES})
  add_library(Topos::${layer} ALIAS ${target})
  topos_set_flags(${target})
  if(NOT ARG_NO_UPSTREAM)
    topos_use_upstream(${target})
  endif()
  target_link_libraries(${target} PUBLIC ${ARG_LINK})
  if(ARG_DEPENDS)
    add_dependencies(${target} ${ARG_DEPENDS})
  endif()
  topos_install(${target} ${layer})
endfunction()

# topos_add_executable(name SOURCES ... [LINK ...])
function(topos_add_executable name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  topos_set_flags(${name})
  topos_use_upstream(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
endfunction()

if(TOPOS_PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT ${Topos_BINARY_DIR}/Precompiled.cpp CONTENT "")
  add_library(ToposPrecompiled OBJECT ${Topos_BINARY_DIR}/Precompiled.cpp)
  topos_set_flags(ToposPrecompiled)
  target_link_libraries(ToposPrecompiled PRIVATE ToposUpstream)
  target_precompile_headers(ToposPrecompiled PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:${Topos_SOURCE_DIR}/cmake/Precompiled.h>)
endif()
