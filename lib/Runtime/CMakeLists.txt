topos_add_library(Runtime NO_UPSTREAM
  SOURCES
    Affinity.c
    Buffers.c
    Call.c
    Export.c
    Extents.c
    Float16.c
    Json.c
    Load.c
    Pool.c
    Quota.c
    Safetensors.c
    Team.c
    ThreadCount.c
  LINK
    $<$<PLATFORM_ID:Linux>:pthread>
    ${CMAKE_DL_LIBS}
)
target_compile_features(ToposRuntime PRIVATE c_std_11)
target_compile_definitions(ToposRuntime PRIVATE _GNU_SOURCE)
