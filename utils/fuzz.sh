#!/usr/bin/env bash
# utils/fuzz.sh [HARNESS...]  Runs libFuzzer on the harnesses in test/fuzz, or on those named, for
# FUZZ_SECONDS each. What it learns stays in build-sanitize/corpus for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."
source utils/sanitized_build.sh

cmake --build "$build" -j "$jobs" --target topos-fuzzers topos-opt
PYTHONPATH=test:test/integration .venv/bin/python -m fuzz.seeds "$build/corpus"

cd "$build/fuzzers"
(($#)) || set -- *
status=0
for harness; do
  echo "Fuzzing $harness"
  "./$harness" "$build/corpus/$harness" -max_total_time="${FUZZ_SECONDS:-60}" -max_len=4096 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$build/$harness-" || status=1
done
exit $status
