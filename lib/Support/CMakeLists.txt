topos_add_library(Support
  SOURCES
    ChildProcess.cpp
    Diagnostics.cpp
    OutputFiles.cpp
    Printable.cpp
)
