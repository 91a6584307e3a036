add_subdirectory(fashion_mnist)
topos_add_executable(makemore SOURCES makemore/Makemore.cpp LINK ToposTape)

# A project of its own, which here shares our flags and precompiled header.
add_subdirectory(embed)
foreach(target Geo geo-opt geo-run)
  topos_set_flags(${target})
  if(TOPOS_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ToposPrecompiled)
  endif()
endforeach()
