"""The cost of k centroids, and Newton's step for it."""

import numpy as np

from gradbench.engines import Array, Engine
from gradbench.task import Json, Task, floats

FUNCTIONS = ("cost", "dir")


def prepare(e: Engine, function: str, given: Json) -> Task:
    def cost(centroids: Array, points: Array) -> Array:
        # |c - p|² without |p|², which is the same for each centroid.
        distances = (centroids * centroids).sum(1)[:, None] - (2 * centroids) @ points.T
        return e.min(distances, 0).sum() + (points * points).sum()

    def direction(centroids: Array, points: Array) -> Array:
        # The Hessian is diagonal, so its product with ones is that diagonal.
        ones = e.xp.ones_like(centroids)
        slope, curvature = e.jvp(lambda c: e.grad(cost)(c, points), (centroids,), (ones,))
        return slope / curvature

    arguments = (floats(given["centroids"]), floats(given["points"]))
    return Task(cost if function == "cost" else direction, arguments)


def draw(rng: np.random.Generator, k: int, n: int, d: int) -> Json:
    points = rng.random((n, d)).tolist()
    return {"points": points, "centroids": points[:k]}
