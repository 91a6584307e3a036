# A script: writes the C++ file OUTPUT, which includes HEADER and defines, for each
# "function=path" in FILES, a function that returns the file's bytes.
set(code "#include \"${HEADER}\"\n")
foreach(entry IN LISTS FILES)
  string(REGEX MATCH "^([^=]*)=(.*)$" _ "${entry}")
  set(function ${CMAKE_MATCH_1})
  set(hex "")
  if(CMAKE_MATCH_2)
    file(READ "${CMAKE_MATCH_2}" hex HEX)
  endif()
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  string(APPEND code "std::string_view ${function}() {\n"
    "  alignas(8) static const char bytes[] = \"${bytes}\";\n"
    "  return {bytes, sizeof(bytes) - 1};\n}\n")
endforeach()
file(WRITE "${OUTPUT}" "${code}")
