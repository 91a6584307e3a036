topos_add_library(
    Recorder SOURCES ControlFlow.cpp Division.cpp Recorder.cpp LINK ToposExecution)
