# Runs before project(). Released MLIR packages are built with clang, and the
# compiler has to match (see Upstream.cmake), so pick clang unless told otherwise.
if(SKBUILD AND NOT "$ENV{CXX}" MATCHES "clang")
  # These name the compiler that Python was built with, which nobody chose.
  unset(ENV{CC})
  unset(ENV{CXX})
endif()
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(TOPOS_CLANGXX NAMES clang++-22 clang++)
  find_program(TOPOS_CLANG NAMES clang-22 clang)
  if(TOPOS_CLANGXX AND TOPOS_CLANG)
    set(CMAKE_CXX_COMPILER ${TOPOS_CLANGXX})
    if(NOT CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
      set(CMAKE_C_COMPILER ${TOPOS_CLANG})
    endif()
  endif()
endif()
