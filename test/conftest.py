import os

# Tests neither depend on the user's cache of compiled code nor fill it.
os.environ["TOPOS_CACHE_SIZE"] = "0"


def pytest_addoption(parser):
    parser.addoption(
        "--soak", action="store_true", help="draw many more cases in the tests marked soak"
    )
