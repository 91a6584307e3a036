topos_add_library(
    Recorder SOURCES Division.cpp Recorder.cpp LINK ToposExecution)
