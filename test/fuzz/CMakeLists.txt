# Every build compiles the harnesses. `make fuzz` also links each to libFuzzer.
option(TOPOS_LINK_FUZZERS "Link the harnesses in test/fuzz, in a build with sanitizers" OFF)

if(TOPOS_LINK_FUZZERS)
  # Only the layers that parse are traced, which keeps the rest of the build fast.
  foreach(layer Dialect Runtime Source Tensor)
    target_compile_options(Topos${layer} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
endif()

function(topos_add_fuzzer_part name)
  add_library(ToposFuzz${name} OBJECT ${name}.cpp)
  topos_set_flags(ToposFuzz${name})
  topos_use_upstream(ToposFuzz${name})
  target_link_libraries(ToposFuzz${name} PUBLIC ToposRuntime ToposSource)
endfunction()

topos_add_fuzzer_part(Fuzzer)
add_custom_target(topos-fuzzers)
foreach(harness InlineValue Limits Loader Module Npy Safetensors)
  topos_add_fuzzer_part(${harness})
  if(TOPOS_LINK_FUZZERS)
    set(fuzzer ${harness}Fuzzer)
    add_executable(${fuzzer} EXCLUDE_FROM_ALL)
    topos_set_flags(${fuzzer})
    target_link_libraries(${fuzzer} PRIVATE ToposFuzz${harness} ToposFuzzFuzzer)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${fuzzer} PROPERTIES
      OUTPUT_NAME ${harness} RUNTIME_OUTPUT_DIRECTORY ${Topos_BINARY_DIR}/fuzzers)
    add_dependencies(topos-fuzzers ${fuzzer})
  endif()
endforeach()
