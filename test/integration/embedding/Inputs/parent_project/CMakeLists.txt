# A project that adds Topos as a subfolder, and whose own settings must survive.
cmake_minimum_required(VERSION 3.25)
project(Parent LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)

function(describe_settings result)
  foreach(name BUILD_TYPE C_FLAGS CXX_FLAGS CXX_STANDARD EXE_LINKER_FLAGS MODULE_PATH
      EXPORT_COMPILE_COMMANDS RUNTIME_OUTPUT_DIRECTORY POSITION_INDEPENDENT_CODE INSTALL_LIBDIR)
    list(APPEND settings "${name}=${CMAKE_${name}}")
  endforeach()
  foreach(name COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${name})
    list(APPEND settings "${name}=${value}")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

describe_settings(before)
add_subdirectory(../../../../.. topos EXCLUDE_FROM_ALL)
describe_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "Topos changed the settings\n${before}\nto\n${after}")
endif()
if(TARGET geo-opt OR TARGET RuntimeTests)
  message(FATAL_ERROR "Topos added its examples or tests")
endif()

file(CONFIGURE OUTPUT main.c CONTENT [[
#include "topos/Runtime/Invoke.h"
int main(void) { return topos_thread_count(3) != 3; }
]])
add_executable(parent ${CMAKE_CURRENT_BINARY_DIR}/main.c)
target_link_libraries(parent PRIVATE Topos::Runtime)

# Generating this target's rules resolves MLIR's targets from outside our folder.
add_executable(unbuilt EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/main.c)
target_link_libraries(unbuilt PRIVATE Topos::CAPI)
