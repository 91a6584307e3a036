topos_add_library(
    Recorder SOURCES ControlFlow.cpp Division.cpp Indices.cpp Recorder.cpp
    LINK ToposExecution)
