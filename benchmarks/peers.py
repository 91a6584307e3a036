"""Installs JAX, PyTorch and the libraries of models, apart from the project's own environment."""

import filecmp
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / "build" / "peers"
LIBRARIES = ROOT / "build" / "frameworks"
JAX = "jax==0.10.2"
TORCH = {"torch": "2.10", "torchvision": "0.25"}


def find_or_install() -> Path:
    """Returns the Python that has the peers."""
    python, stamp = PREFIX / "bin" / "python", PREFIX / "-".join([JAX, *TORCH.values()])
    if stamp.exists():
        return python
    print(f"Installing {JAX} and PyTorch {TORCH['torch']} into {PREFIX}", file=sys.stderr)
    for folder in (PREFIX, LIBRARIES):
        shutil.rmtree(folder, ignore_errors=True)
    packages = [JAX]
    # PyPI's PyTorch brings several gigabytes of CUDA, which conda-forge's CPU build does not.
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        wanted = ["python=3.11", "pip", "numpy", f"pytorch={TORCH['torch']}=cpu*"]
        wanted.append(f"torchvision={TORCH['torchvision']}=cpu*")
        subprocess.run([*create, "--prefix", PREFIX, *wanted], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", PREFIX], check=True)
        packages += [f"{name}=={version}.*" for name, version in TORCH.items()]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    stamp.touch()
    return python


def find_or_install_libraries() -> Path:
    """Returns the Python that also has transformers, timm, Flax and the Topos of `make build`."""
    base, python = find_or_install(), LIBRARIES / "bin" / "python"
    wanted = ROOT / "requirements-frameworks.txt"
    # The copy is made last, so an interrupted installation is taken up again.
    installed = LIBRARIES / wanted.name
    if installed.exists() and filecmp.cmp(wanted, installed):
        return python
    print(f"Installing {wanted.name} into {LIBRARIES}", file=sys.stderr)
    subprocess.run([base, "-m", "venv", LIBRARIES], check=True)
    (packages,) = LIBRARIES.glob("lib/python*/site-packages")
    # --system-site-packages would miss the peers where they are in a venv themselves.
    folders = [ROOT / "build" / "python", next(PREFIX.glob("lib/python3.1?/site-packages"))]
    (packages / "topos.pth").write_text("".join(f"{folder}\n" for folder in folders))
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
    shutil.copy(wanted, installed)
    return python


if __name__ == "__main__":
    find_or_install_libraries()
