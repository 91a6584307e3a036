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

if(TARGET MLIR AND TARGET LLVM)
  set(libraries MLIR LLVM)
else()
  set(mlir_libraries ${MLIR_ALL_LIBS})
  list(FILTER mlir_libraries EXCLUDE REGEX "^MLIR$|CAPI|Shared$|^mlir_|^MLIR-C$|Runtime$")
  llvm_map_components_to_libnames(llvm_libraries
    ${LLVM_TARGETS_TO_BUILD} orcjit passes)
  set(libraries ${mlir_libraries} ${llvm_libraries})
endif()

# A target with the property TOPOS_CARRIES_UPSTREAM gets its own static copy instead. That goes
# by path, as the imported targets insist on the shared LLVM. Static and shared copies in one
# binary would link, and then abort.
set(carries $<BOOL:$<TARGET_PROPERTY:TOPOS_CARRIES_UPSTREAM>>)
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(JOIN archives "," archives)
foreach(library IN LISTS libraries)
  target_link_libraries(ToposUpstream INTERFACE $<$<NOT:${carries}>:${library}>)
endforeach()
foreach(library $<LINK_GROUP:RESCAN,${archives}>
    $<$<BOOL:${LLVM_ENABLE_ZLIB}>:z> $<$<BOOL:${LLVM_ENABLE_ZSTD}>:zstd>)
  target_link_libraries(ToposUpstream INTERFACE $<BUILD_INTERFACE:$<${carries}:${library}>>)
endforeach()
