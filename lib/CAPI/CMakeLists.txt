# mlir-c is named by its file: its target would add a static MLIR beside the shared one.
set(mlir_c $<TARGET_FILE:MLIRCAPIIR>)
topos_add_library(CAPI SOURCES Execution.cpp Registration.cpp LINK ToposExecution ${mlir_c})

# libToposC.so is the same with mlir-c inside, for C compilers and other languages.
add_library(ToposC SHARED $<TARGET_OBJECTS:ToposCAPI>)
add_library(Topos::C ALIAS ToposC)
topos_set_flags(ToposC)
target_include_directories(ToposC SYSTEM INTERFACE $<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS}>)
target_link_libraries(ToposC PRIVATE
  -Wl,--whole-archive ${mlir_c} -Wl,--no-whole-archive ToposExecution)
target_link_options(ToposC PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(ToposC PROPERTIES LINKER_LANGUAGE CXX SOVERSION ${Topos_VERSION_MAJOR})
topos_install(ToposC C)
