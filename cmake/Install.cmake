# Installs the headers and the CMake package. No path under the prefix is
# recorded, so it can be moved.

include(CMakePackageConfigHelpers)

topos_install(ToposUpstream Upstream)
install(DIRECTORY include/topos include/topos-c ${Topos_BINARY_DIR}/include/topos
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
  FILES_MATCHING PATTERN *.h PATTERN *.td PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Topos)
file(RELATIVE_PATH config_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/Topos ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ToposConfig.cmake.in package/ToposConfig.cmake @ONLY)
write_basic_package_version_file(package/ToposConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${Topos_BINARY_DIR}/package/ DESTINATION ${config_folder})
install(FILES cmake/FindUpstream.cmake DESTINATION ${config_folder})
install(EXPORT ToposTargets NAMESPACE Topos:: DESTINATION ${config_folder})
