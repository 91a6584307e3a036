topos_add_library(Support
  SOURCES
    ChildProcess.cpp
    Diagnostics.cpp
    OutputFiles.cpp
    ParallelLoops.cpp
    Printable.cpp
)
