topos_add_executable(topos-opt SOURCES topos-opt.cpp LINK ToposPipelines)
