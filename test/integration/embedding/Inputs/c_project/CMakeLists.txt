# A project with no C++ in it, which uses the installed C API.
cmake_minimum_required(VERSION 3.25)
project(CProject LANGUAGES C)

find_package(Topos 0.1 REQUIRED CONFIG)
add_executable(capi ../capi.c)
target_link_libraries(capi PRIVATE Topos::C)
