import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent))
# Tests neither depend on the user's cache of compiled code nor fill it.
os.environ["TOPOS_CACHE_SIZE"] = "0"
# The tests run side by side, so idle threads should not spin.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--samples", type=int, default=0, help="the most OpInfo samples of each op (default: all)"
    )


@pytest.fixture(autouse=True)
def forget_compiled_code():
    yield
    if torch := sys.modules.get("torch"):
        torch.compiler.reset()
