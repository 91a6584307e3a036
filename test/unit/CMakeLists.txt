find_package(GTest)
if(NOT GTest_FOUND)
  message(STATUS "GoogleTest not found: the C++ unit tests are not built")
  return()
endif()

# Each folder holds the tests of one layer, and becomes build/unittests/<Layer>Tests.
file(GLOB layers CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM layers CMakeLists.txt)
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    topos_add_executable(${layer}Tests SOURCES ${sources} LINK Topos${layer} GTest::gtest_main)
    target_compile_definitions(${layer}Tests PRIVATE TOPOS_SOURCE_DIR="${Topos_SOURCE_DIR}")
    set_target_properties(${layer}Tests PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${Topos_BINARY_DIR}/unittests)
  endif()
endforeach()

# The sweeps do nothing without rules.
target_link_libraries(AutodiffTests PRIVATE ToposDialectRules)
target_link_libraries(BatchingTests PRIVATE ToposDerivatives)
