#!/usr/bin/env bash
# Installs the Debian packages that are missing, and the pinned Python tools into .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  cmake ninja-build git gcc clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools
  zlib1g-dev libzstd-dev libgtest-dev libclang-rt-22-dev clang-format-22 clang-tidy-22
  python3-dev python3-venv openmpi-bin dataset-fashion-mnist wamerican
)

install_missing_packages() {
  local missing=() sudo=() package
  for package in "${packages[@]}"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  echo "Installing with apt: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "error: that needs root or sudo" >&2; exit 1; }
    sudo=(sudo)
  fi
  "${sudo[@]}" apt-get update
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --yes --no-install-recommends "${missing[@]}"
}

update_venv() {
  # The copy is made last, so an interrupted installation is taken up again.
  cmp -s requirements-dev.txt .venv/requirements-dev.txt && return
  echo "Installing requirements-dev.txt into .venv"
  [[ -x .venv/bin/pip ]] || /usr/bin/python3 -m venv .venv
  .venv/bin/python -m pip install --quiet --requirement requirements-dev.txt
  cp requirements-dev.txt .venv/
}

if ! command -v apt-get >/dev/null; then
  echo "error: this set-up needs Debian's apt. Elsewhere, install MLIR 22 and run" >&2
  echo "  cmake -S . -B build -DMLIR_DIR=<prefix>/lib/cmake/mlir && cmake --build build" >&2
  exit 1
fi
install_missing_packages
update_venv
# With this, .venv imports the package that `make build` makes.
for folder in .venv/lib/python*/site-packages; do
  echo ../../../../build/python >"$folder/topos.pth"
done
