# The functions with which the project declares its targets.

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

# topos_tablegen(target file.td output "flags" [output "flags" ...])
# `file.td` is relative to the source root, and each output to the build root.
function(topos_tablegen target source)
  set(source ${Topos_SOURCE_DIR}/${source})
  cmake_path(GET source PARENT_PATH source_folder)
  set(includes ${source_folder} ${Topos_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
  list(TRANSFORM includes PREPEND -I)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN name flags)
    separate_arguments(flags)
    set(output ${Topos_BINARY_DIR}/${name})
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${output}
      COMMAND ${MLIR_TABLEGEN_EXE} ${flags} ${includes} ${source}
        --write-if-changed -o ${output} -d ${output}.d
      DEPENDS ${source} DEPFILE ${output}.d COMMENT "Generating ${name}" VERBATIM)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

if(TOPOS_PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT ${Topos_BINARY_DIR}/Precompiled.cpp CONTENT "")
  add_library(ToposPrecompiled OBJECT ${Topos_BINARY_DIR}/Precompiled.cpp)
  topos_set_flags(ToposPrecompiled)
  target_link_libraries(ToposPrecompiled PRIVATE ToposUpstream)
  target_precompile_headers(ToposPrecompiled PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:${Topos_SOURCE_DIR}/cmake/Precompiled.h>)
endif()
