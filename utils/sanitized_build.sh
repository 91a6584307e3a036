# Sourced by sanitize.sh and fuzz.sh, which share one build with AddressSanitizer and UBSan.
# shellcheck shell=bash

build=$PWD/build-sanitize jobs=${JOBS:-$(nproc)}
export TOPOS_BUILD_DIR=$build TOPOS_CACHE_SIZE=0

flags="-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags" -DTOPOS_LINK_FUZZERS=ON \
  -DTOPOS_BUILD_EXAMPLES=OFF -DTOPOS_BUILD_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python"

# MLIR's own libraries are not instrumented, so they cannot undo what its headers poison.
export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1
export UBSAN_OPTIONS=print_stacktrace=1
