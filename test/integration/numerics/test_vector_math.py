"""The `fast` mode's functions are within 6 ULP, over the whole range of each type."""

import numpy as np
import pytest
import scipy.special

from numerics.batch import Case, count_ulps, run_cases
from numerics.differential import CPUS
from numerics.reference import FUNCTIONS
from numerics.style import special_values
from support import DTYPES, tensor_type


def draw_samples(dtype, count, seed):
    rng = np.random.default_rng(seed)
    if dtype.itemsize == 2:
        return rng.permutation(2**16).astype(np.uint16).view(dtype)
    limits = np.finfo(dtype)
    # Where results cross zero, overflow or underflow, and where methods tend to change.
    turns = np.log(np.array([limits.max, limits.tiny, limits.smallest_subnormal], np.float64))
    turns = np.concatenate([turns, [-1, 0.5, 1, 2], np.pi / 2 * 3.0 ** np.arange(24)])
    closeness = rng.normal(size=count) * 2.0 ** -rng.integers(1, limits.nmant + 2, count)
    parts = [
        special_values(dtype),
        np.frombuffer(rng.bytes(count * dtype.itemsize), dtype),
        rng.normal(size=count) * 10 ** rng.uniform(-3, 3, count),
        rng.uniform(-6, 6, count),
        rng.choice(turns, count) * (1 + closeness),
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


@pytest.mark.soak
@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("element", ["f32", "f64", "bf16", "f16"])
def test_within_6_ulp(element, cpu, request):
    dtype, count = DTYPES[element], 500_000 if request.config.getoption("--soak") else 8_000
    x, y = (draw_samples(dtype, count, seed) for seed in (0, 1))
    cases = [Case(f"map {kind} {{}}", [x], tensor_type(x)) for kind in FUNCTIONS]
    cases.append(Case("powf {}", [x, y], tensor_type(x)))
    results = dict(zip([*FUNCTIONS, "powf"], run_cases(cases, cpu=cpu), strict=True))

    with np.errstate(all="ignore"):
        wide = x.astype(np.float64).astype(np.longdouble if element == "f64" else np.float64)
        functions = FUNCTIONS | {
            "erf": lambda x: scipy.special.erf(x.astype(np.float64)),
            "powf": lambda x: np.power(x, y.astype(np.float64)),
        }
        for name, actual in results.items():
            expected = functions[name](wide)
            smallest_normal = np.finfo(np.float64 if element == "f64" else np.float32).tiny
            is_flushed = (actual == 0) & (abs(expected) < smallest_normal)
            ulps = np.where(is_flushed, 0, count_ulps(actual, expected))
            at = ulps.argmax()
            assert ulps[at] <= 6, f"{name} of {x[at]!r} is {actual[at]!r}, not {expected[at]!r}"
            is_zero = (expected == 0) & (actual == 0)
            assert (np.signbit(actual) == np.signbit(expected))[is_zero].all(), name
        for name in ("erf", "tanh"):
            assert not (abs(results[name]) > 1).any(), name
