find_package(ZLIB)
if(NOT ZLIB_FOUND)
  message(STATUS "zlib not found: the Fashion-MNIST example is not built")
  return()
endif()

topos_add_executable(fashion-mnist SOURCES Dataset.cpp Train.cpp LINK ToposTape ZLIB::ZLIB)
topos_add_executable(fashion-mnist-cnn SOURCES Dataset.cpp Cnn.cpp LINK ToposTape ZLIB::ZLIB)
