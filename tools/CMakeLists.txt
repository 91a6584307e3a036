add_library(ToposToolCommon OBJECT Common/Tool.cpp)
topos_set_flags(ToposToolCommon)
topos_use_upstream(ToposToolCommon)
target_compile_definitions(ToposToolCommon PRIVATE TOPOS_VERSION="${Topos_VERSION}")
target_include_directories(ToposToolCommon INTERFACE Common)
target_link_libraries(ToposToolCommon PUBLIC ToposExecution)

topos_add_executable(topos-opt SOURCES topos-opt/topos-opt.cpp LINK ToposToolCommon)
topos_add_executable(topos-run
  SOURCES topos-run/Reports.cpp topos-run/topos-run.cpp
  LINK ToposToolCommon ToposInterpreter)
topos_add_executable(topos-compile SOURCES topos-compile/topos-compile.cpp LINK ToposToolCommon)
