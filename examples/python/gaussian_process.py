"""Fits the kernel of a Gaussian process by Newton's method on the marginal likelihood.

The data come from a known kernel. The Hessian gives the fit's standard errors, by which it is
checked.
"""

import sys
from typing import Any

import numpy as np

import topos
from topos import Array, linalg

# The length scale, the amplitude and the noise.
TRUE_KERNEL = np.array([0.7, 1.5, 0.1])
POINTS = 400


def covariance(logs: Array, x: Array) -> Array:
    length, amplitude, noise = topos.exp(logs)
    closeness = topos.exp(-0.5 * ((x[:, None] - x) / length) ** 2)
    return amplitude**2 * closeness + noise**2 * topos.eye(len(x), dtype=x.dtype)


def surprise(logs: Array, x: Array, y: Array) -> Array:
    """The negative log likelihood, but for a constant."""
    factor = linalg.cholesky(covariance(logs, x))
    white = linalg.solve_triangular(factor, y, lower=True)
    return white @ white / 2 + topos.log(topos.diag(factor)).sum()


@topos.jit
def fit(x: Array, y: Array) -> tuple[Array, Array]:
    """The logarithms of the kernel's parameters, and their standard errors."""

    def improve(state: tuple[Array, Array, Array]) -> Any:
        logs = state[0]
        curvatures, axes = linalg.eigh(topos.hessian(surprise)(logs, x, y))
        # With every curvature taken as positive, the step goes downhill.
        inverse = axes / topos.abs(curvatures) @ axes.T
        step = topos.clip(inverse @ topos.grad(surprise)(logs, x, y), -0.5, 0.5)
        return logs - step, topos.sqrt(topos.diag(inverse)), linalg.norm(step)

    start = np.zeros(3), np.zeros(3), np.array(np.inf)
    logs, errors, _ = topos.while_loop(lambda state: state[2] > 1e-6, improve, start)
    return logs, errors


def main() -> None:
    numbers = np.random.default_rng(0)
    x = np.sort(numbers.uniform(0, 60, POINTS))
    y = np.linalg.cholesky(covariance(np.log(TRUE_KERNEL), x)) @ numbers.normal(size=POINTS)

    logs, errors = fit(x, y)
    print(f"length scale, amplitude and noise: {np.exp(logs)}, with relative errors of {errors}")
    if not (np.abs(logs - np.log(TRUE_KERNEL)) < np.minimum(3 * errors, 0.3)).all():
        sys.exit(f"error: they should be near {TRUE_KERNEL}")
    print(f"as expected, they are within three standard errors of {TRUE_KERNEL}")


if __name__ == "__main__":
    main()
