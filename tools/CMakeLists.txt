add_library(ToposToolCommon OBJECT Common/Tool.cpp)
topos_set_flags(ToposToolCommon)
topos_use_upstream(ToposToolCommon)
target_compile_definitions(ToposToolCommon PRIVATE TOPOS_VERSION="${Topos_VERSION}")
target_include_directories(ToposToolCommon INTERFACE Common)
target_link_libraries(ToposToolCommon PUBLIC ToposExecution)

topos_add_executable(topos-opt SOURCES topos-opt/topos-opt.cpp LINK ToposToolCommon)
topos_add_executable(topos-run
  SOURCES
    topos-run/CheckPasses.cpp
    topos-run/LLVMEntry.cpp
    topos-run/NativeFunctions.cpp
    topos-run/Reports.cpp
    topos-run/topos-run.cpp
  LINK ToposToolCommon ToposInterpreter)
topos_add_executable(topos-compile SOURCES topos-compile/topos-compile.cpp LINK ToposToolCommon)
topos_add_executable(topos-lsp-server
  SOURCES topos-lsp-server/MessageFilter.cpp topos-lsp-server/topos-lsp-server.cpp
  LINK ToposToolCommon)
foreach(tool topos-opt topos-run topos-compile topos-lsp-server)
  topos_install(${tool} ${tool})
endforeach()

# A plugin needs the same shared MLIR as the mlir-opt that loads it.
if(TARGET MLIR AND TARGET LLVM)
  add_library(ToposPlugin MODULE plugin/Plugin.cpp)
  topos_set_flags(ToposPlugin)
  topos_use_upstream(ToposPlugin)
  target_compile_definitions(ToposPlugin PRIVATE TOPOS_VERSION="${Topos_VERSION}")
  target_link_libraries(ToposPlugin PRIVATE ToposPipelines)
  set_target_properties(ToposPlugin PROPERTIES PREFIX "")
  topos_install(ToposPlugin Plugin)
endif()
