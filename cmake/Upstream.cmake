# Defines ToposUpstream, through which every layer gets MLIR.

include(${CMAKE_CURRENT_LIST_DIR}/FindUpstream.cmake)

add_library(ToposUpstream INTERFACE)
add_library(Topos::Upstream ALIAS ToposUpstream)
target_compile_features(ToposUpstream INTERFACE cxx_std_17)
target_include_directories(ToposUpstream SYSTEM INTERFACE
  $<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS}> $<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS}>)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(ToposUpstream INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()

# Static and shared copies of MLIR in one process link, then abort: take one kind.
if(SKBUILD)
  # A wheel carries its own. These go by path, as the targets insist on the shared LLVM.
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  target_link_libraries(ToposUpstream INTERFACE "$<LINK_GROUP:RESCAN,${archives}>"
    $<$<BOOL:${LLVM_ENABLE_ZLIB}>:z> $<$<BOOL:${LLVM_ENABLE_ZSTD}>:zstd>)
elseif(TARGET MLIR AND TARGET LLVM)
  target_link_libraries(ToposUpstream INTERFACE MLIR LLVM)
else()
  set(mlir_libraries ${MLIR_ALL_LIBS})
  list(FILTER mlir_libraries EXCLUDE REGEX "^MLIR$|CAPI|Shared$|^mlir_|^MLIR-C$|Runtime$")
  llvm_map_components_to_libnames(llvm_libraries
    ${LLVM_TARGETS_TO_BUILD} orcjit passes)
  target_link_libraries(ToposUpstream INTERFACE ${mlir_libraries} ${llvm_libraries})
endif()
