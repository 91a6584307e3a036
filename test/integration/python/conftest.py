import hypothesis
import jax
import pytest

hypothesis.settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "soak", hypothesis.settings.get_profile("quick"), max_examples=150
)


def pytest_configure(config):
    hypothesis.settings.load_profile("soak" if config.getoption("--soak", False) else "quick")


@pytest.fixture(autouse=True, scope="module")
def jax_in_f64():
    with jax.enable_x64(True):
        yield
