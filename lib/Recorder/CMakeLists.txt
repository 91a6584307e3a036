topos_add_library(Recorder SOURCES Recorder.cpp LINK ToposExecution)
