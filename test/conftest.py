def pytest_addoption(parser):
    parser.addoption(
        "--soak", action="store_true", help="draw many more cases in the tests marked soak"
    )
