#!/usr/bin/env bash
# Builds Topos with AddressSanitizer and UBSan in build-sanitize, and runs the tests on it. The
# thread pool also runs under ThreadSanitizer, and generated code against guard pages.
set -euo pipefail
cd "$(dirname "$0")/.."
source utils/sanitized_build.sh

# Reports go to files, since a test that expects a failure could take one for it.
rm -rf "$build/reports" && mkdir "$build/reports"
ASAN_OPTIONS+=:log_path=$build/reports/asan
UBSAN_OPTIONS+=:log_path=$build/reports/ubsan
cmake --build "$build" -j "$jobs"

# Left out are the tests that load our libraries into other programs built without a sanitizer,
# and those that cap the address space, of which AddressSanitizer reserves terabytes.
status=0
"$(llvm-config-22 --bindir)/lit" -sv -j "$jobs" --filter-out plugin "$build/test/lit" || status=1
for suite in "$build"/unittests/*Tests; do "$suite" --gtest_brief=1 || status=1; done
.venv/bin/python -m pytest -n "$jobs" -k "not capped" "$@" \
  test/integration/{tools,numerics,derivatives} \
  test/integration/embedding/test_{export,guard_pages,runtime}.py || status=1

# Python is built without a sanitizer, so the runtime is preloaded, along with the C++ library
# whose exceptions it intercepts. Python does not free its own memory at exit, and the sanitizer
# holds on to what is freed. The examples train for too long.
runtime=$(clang-22 --print-file-name="libclang_rt.asan-$(uname -m).so")
LD_PRELOAD="$runtime libstdc++.so.6" ASAN_OPTIONS+=:detect_leaks=0 PYTHONPATH=$build/python \
  .venv/bin/python -m pytest -n "$jobs" -k "not memory_does_not_grow" "$@" test/integration/python \
  --ignore=test/integration/python/test_examples.py || status=1

if grep -rE -A40 'ERROR: |runtime error: ' "$build/reports"; then status=1; fi
exit $status
