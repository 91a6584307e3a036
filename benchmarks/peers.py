"""Installs JAX and PyTorch into build/peers, apart from the project's own environment."""

import shutil
import subprocess
import sys
from pathlib import Path

PREFIX = Path(__file__).resolve().parent.parent / "build" / "peers"
JAX = "jax==0.10.2"
TORCH_VERSION = "2.10"


def find_or_install() -> Path:
    """Returns the Python that has the peers."""
    python, stamp = PREFIX / "bin" / "python", PREFIX / f"{JAX}-torch-{TORCH_VERSION}"
    if stamp.exists():
        return python
    print(f"Installing {JAX} and PyTorch {TORCH_VERSION} into {PREFIX}", file=sys.stderr)
    shutil.rmtree(PREFIX, ignore_errors=True)
    packages = [JAX]
    # PyPI's PyTorch brings several gigabytes of CUDA, which conda-forge's CPU build does not.
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        wanted = ["python=3.11", "pip", "numpy", f"pytorch={TORCH_VERSION}=cpu*"]
        subprocess.run([*create, "--prefix", PREFIX, *wanted], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", PREFIX], check=True)
        packages.append(f"torch=={TORCH_VERSION}.*")
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    stamp.touch()
    return python
