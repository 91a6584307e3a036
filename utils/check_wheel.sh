#!/usr/bin/env bash
# Installs the committed package as a user would, from a wheel and from a git URL, each into a new
# environment outside the checkout, and runs the README's Python example there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" source
sed -n '/^```python$/,/^```$/{/^```/!p}' source/README.md >example.py
[[ -s example.py ]] || { echo "error: README.md has no Python example" >&2; exit 1; }

# check NAME REQUIREMENT
check() {
  echo "== $1"
  "$checkout/.venv/bin/python" -m venv "$1"
  "$1/bin/pip" install --quiet "$2"
  "$1/bin/python" example.py
  ldd "$1"/lib/python*/site-packages/topos/_core*.so | tee libraries
  if grep -E 'LLVM|MLIR' libraries; then
    echo "error: the package needs LLVM on the machine" >&2
    exit 1
  fi
}

"$checkout/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir wheels ./source
mkdir -p "$checkout/dist"
cp wheels/*.whl "$checkout/dist"
du -h wheels/*.whl
check from-wheel wheels/*.whl
check from-git "git+file://$checkout"
