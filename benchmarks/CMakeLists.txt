# Its vector builtins are clang's.
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  topos_add_executable(fma-peak SOURCES FmaPeak.cpp)
endif()
