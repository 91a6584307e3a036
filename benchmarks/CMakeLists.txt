# Its vector builtins are clang's.
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  topos_add_executable(fma-peak SOURCES FmaPeak.cpp)
endif()

if(TOPOS_BUILD_TOOLS)
  set(model ${Topos_SOURCE_DIR}/examples/train_in_c/model.mlir)
  add_custom_command(OUTPUT model.o model.h DEPENDS ${model} topos-compile VERBATIM
    COMMAND topos-compile ${model} --entry=step --prefix=model_ -o model.o --header=model.h)
  add_executable(ahead-of-time ahead_of_time.c model.o model.h)
  target_compile_definitions(ahead-of-time PRIVATE MODEL_PATH="${model}")
  target_include_directories(ahead-of-time PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(ahead-of-time PRIVATE ToposC m)
endif()
