find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# Not nanobind_add_module, whose flags would not fit the precompiled header.
nanobind_build_library(nanobind-static AS_SYSINCLUDE)
target_compile_options(nanobind-static PRIVATE $<$<CONFIG:>:-O2>)

set(package ${Topos_BINARY_DIR}/python/topos)
add_library(ToposPython MODULE
  bindings/Arrays.cpp
  bindings/Borrowing.cpp
  bindings/Checkpoints.cpp
  bindings/Core.cpp
  bindings/DLPack.cpp
  bindings/Export.cpp
  bindings/Graph.cpp
  bindings/Layers.cpp
  bindings/Printing.cpp
  bindings/Program.cpp
  bindings/Traces.cpp
)
topos_set_flags(ToposPython)
topos_use_upstream(ToposPython)
nanobind_extension(ToposPython)
# A wheel needs no LLVM that way, and the process maps only the code that it uses.
set_target_properties(ToposPython PROPERTIES TOPOS_CARRIES_UPSTREAM ON
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(ToposPython PRIVATE TOPOS_PYTHON_VERSION="${Topos_VERSION}")
target_link_libraries(ToposPython PRIVATE ToposTape nanobind-static Python::NumPy)
target_link_options(ToposPython PRIVATE
  LINKER:--gc-sections LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map
  $<$<BOOL:${TOPOS_HAS_LLD_22}>:LINKER:--icf=all>)

if(SKBUILD)
  install(TARGETS ToposPython LIBRARY DESTINATION topos)
  return()
endif()

# Links, so that an edit of the Python source needs no build.
file(GLOB entries CONFIGURE_DEPENDS LIST_DIRECTORIES true topos/*.py topos/*.typed topos/_src)
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

# PyTorch finds its back ends among the entry points of what is installed.
set(metadata ${package}_mlir-${Topos_VERSION}.dist-info)
file(READ ../pyproject.toml project)
string(REGEX MATCH "\\[project.entry-points.([a-z_]+)\\]\n([a-z]+) = \"([^\"]+)" _ "${project}")
file(WRITE ${metadata}/entry_points.txt "[${CMAKE_MATCH_1}]\n${CMAKE_MATCH_2} = ${CMAKE_MATCH_3}\n")
file(WRITE ${metadata}/METADATA
  "Metadata-Version: 2.1\nName: topos-mlir\nVersion: ${Topos_VERSION}\n")
