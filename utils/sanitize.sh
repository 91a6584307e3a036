#!/usr/bin/env bash
# Builds Topos with AddressSanitizer and UBSan in build-sanitize, and runs the tests on it. The
# thread pool also runs under ThreadSanitizer, and generated code against guard pages.
set -euo pipefail
cd "$(dirname "$0")/.."

export TOPOS_BUILD_DIR=$PWD/build-sanitize TOPOS_CACHE_SIZE=0
build=$TOPOS_BUILD_DIR jobs=${JOBS:-$(nproc)} status=0

flags="-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
cmake -S . -B "$build" -G Ninja -DTOPOS_BUILD_EXAMPLES=OFF -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags"

# Reports go to files, since a test that expects a failure could take one for it. MLIR's own
# libraries are not instrumented, so they cannot undo what its headers poison.
rm -rf "$build/reports" && mkdir "$build/reports"
export UBSAN_OPTIONS=log_path=$build/reports/ubsan:print_stacktrace=1
export ASAN_OPTIONS=log_path=$build/reports/asan:allow_user_poisoning=0:allocator_may_return_null=1
cmake --build "$build" -j "$jobs"

# Left out are the tests that load our libraries into programs built without a sanitizer, and
# those that cap the address space, of which AddressSanitizer reserves terabytes.
"$(llvm-config-22 --bindir)/lit" -sv -j "$jobs" --filter-out plugin "$build/test" || status=1
for suite in "$build"/unittests/*Tests; do "$suite" --gtest_brief=1 || status=1; done
.venv/bin/python -m pytest -n "$jobs" -k "not capped" "$@" test/{tools,numerics,derivatives} \
  test/embedding/test_{export,guard_pages,runtime}.py || status=1

if grep -rE -A40 'ERROR: |runtime error: ' "$build/reports"; then status=1; fi
exit $status
