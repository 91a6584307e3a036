"""The log posterior of a mixture of k Gaussians in d dimensions, with a Wishart prior."""

import math

import numpy as np

from gradbench.engines import Array, Engine, Tree
from gradbench.task import Json, Task, floats, to_lists

FUNCTIONS = ("objective", "jacobian")
PARAMETERS = ("alpha", "mu", "q", "l")


def locate_entries(d: int) -> Array:
    """The place of each entry of a factor in a list of its diagonal, what lies below, and a 0."""
    columns, rows = np.triu_indices(d, 1)
    places = np.full((d, d), d + len(rows))
    places[rows, columns] = d + np.arange(len(rows))
    np.fill_diagonal(places, np.arange(d))
    return places


def log_normalizer(d: int, k: int, n: int, m: int, gamma: float) -> float:
    """The terms that depend on no parameter."""
    freedom = d + m + 1
    log_gamma = d * (d - 1) / 4 * math.log(math.pi)
    log_gamma += sum(math.lgamma((freedom - j) / 2) for j in range(d))
    wishart = freedom * d * math.log(gamma / math.sqrt(2)) - log_gamma
    return k * wishart - n * d / 2 * math.log(2 * math.pi)


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp = e.xp
    d, k, n, m, gamma = (given[name] for name in ("d", "k", "n", "m", "gamma"))

    def objective(parameters: Tree, x: Array, places: Array) -> Array:
        alpha, mu, q, lower = parameters
        entries = xp.concatenate([xp.exp(q), lower, xp.zeros_like(q[:, :1])], 1)
        factors = entries[:, places]
        whitened = (factors.reshape(k * d, d) @ x.T).reshape(k, d, n) - factors @ mu[:, :, None]
        beta = (alpha + q.sum(1))[:, None] - (whitened * whitened).sum(1) / 2
        likelihood = e.logsumexp(beta, 0).sum() - n * e.logsumexp(alpha, 0)
        prior = m * q.sum() - gamma**2 / 2 * (entries * entries).sum()
        return likelihood + prior + log_normalizer(d, k, n, m, gamma)

    def encode(gradients: Tree) -> Json:
        return dict(zip(PARAMETERS, map(to_lists, gradients), strict=True))

    parameters = tuple(floats(given[name]) for name in PARAMETERS)
    arguments = (parameters, floats(given["x"]), locate_entries(d))
    if function == "objective":
        return Task(objective, arguments)
    return Task(e.grad(objective), arguments, encode)


def draw(rng: np.random.Generator, d: int, k: int, n: int) -> Json:
    shapes = {"x": (n, d), "alpha": (k,), "mu": (k, d), "q": (k, d), "l": (k, d * (d - 1) // 2)}
    arrays = {name: rng.standard_normal(shape).tolist() for name, shape in shapes.items()}
    return {"d": d, "k": k, "n": n, "m": 0, "gamma": 1.0, **arrays}
