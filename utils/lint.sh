#!/usr/bin/env bash
# utils/lint.sh [PATH...]  Checks the given files and folders, or the whole project.
# clang-tidy takes its flags, generated headers and precompiled header from a finished build.
set -uo pipefail
cd "$(dirname "$0")/.."

paths=("$@")
status=0

# check PATTERN COMMAND...  Runs COMMAND on the files whose paths match PATTERN, if any do.
check() {
  local pattern=$1 file
  shift
  git ls-files -z --cached --others --exclude-standard -- "${paths[@]}" |
    { grep -zE "$pattern" || true; } |
    while IFS= read -r -d '' file; do [[ ! -f $file ]] || printf '%s\0' "$file"; done |
    xargs -0 --no-run-if-empty "$@" || status=1
}

check '\.(c|cpp|h)$' clang-format-22 --dry-run --Werror
check '\.pyi?$' .venv/bin/ruff format --check --quiet
check '\.pyi?$' .venv/bin/ruff check --quiet
check '^(python|examples|benchmarks|utils)/.*\.pyi?$' .venv/bin/mypy
check '\.cpp$' -n 1 -P "$(nproc)" clang-tidy-22 -p build --quiet --experimental-custom-checks
exit $status
