add_subdirectory(topos-opt)
