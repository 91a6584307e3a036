import os

# Tests neither depend on the user's cache of compiled code nor fill it.
os.environ["TOPOS_CACHE_SIZE"] = "0"
# The tests run side by side, so NumPy's threads would only spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--programs", type=int, help="how many random programs to draw")
    parser.addoption("--first-seed", type=int, default=0, help="the first random program's seed")
    parser.addoption(
        "--tools",
        help="a folder with another topos-run, for test/integration/upstream to compile with",
    )
    parser.addoption(
        "--soak", action="store_true", help="draw many more cases in the tests marked soak"
    )
