"""Bundle adjustment: the errors of p observations of m points by n cameras, and their Jacobian."""

import functools

import numpy as np

from gradbench.engines import Array, Engine, Tree
from gradbench.task import Json, Task, floats, to_lists

FUNCTIONS = ("objective", "jacobian")
CAMERA, POINT = 11, 3
# The entries in a row of the Jacobian: those of a camera, a point and a weight.
ROW = CAMERA + POINT + 1


def rotate(e: Engine, r: Tree, v: Tree) -> Tree:
    """`v`, turned about `r` by the length of `r`. Each is a list of coordinates."""
    xp = e.xp
    square = r[0] * r[0] + r[1] * r[1] + r[2] * r[2]
    turns = square != 0
    angle = xp.sqrt(xp.where(turns, square, 1))
    cosine = xp.where(turns, xp.cos(angle), 1)
    across = xp.where(turns, xp.sin(angle) / angle, 1)
    along = (r[0] * v[0] + r[1] * v[1] + r[2] * v[2]) * (1 - cosine) / (angle * angle)
    cross = [r[i - 2] * v[i - 1] - r[i - 1] * v[i - 2] for i in range(3)]
    return [v[i] * cosine + cross[i] * across + r[i] * along for i in range(3)]


def reproject(e: Engine, unknowns: Tree, features: Array) -> Tree:
    """The errors in x and in y. Each of the unknowns has an entry per observation."""
    rotation, centre, point = unknowns[0:3], unknowns[3:6], unknowns[11:14]
    focus, principal, radial, weight = unknowns[6], unknowns[7:9], unknowns[9:11], unknowns[14]
    x, y, z = rotate(e, rotation, [point[i] - centre[i] for i in range(3)])
    u, v = x / z, y / z
    square = u * u + v * v
    scale = focus * (1 + square * (radial[0] + square * radial[1]))
    return tuple(weight * (c * scale + principal[i] - features[:, i]) for i, c in enumerate((u, v)))


def weight_error(weights: Array) -> Array:
    return 1 - weights * weights


def look_up(unknowns: Tree, seen: Array) -> Tree:
    cameras, points, weights = unknowns
    return [*cameras[seen[0]].T, *points[seen[1]].T, weights]


def encode_errors(errors: Tree) -> Json:
    reprojection, weight = map(np.asarray, errors)
    return {
        "reproj_error": {"elements": to_lists(reprojection[0]), "repeated": len(reprojection)},
        "w_err": {"element": to_lists(weight[0]), "repeated": len(weight)},
    }


def encode_jacobian(matrix: Tree) -> Json:
    """Of each array, the eval wants as many entries as the first observation has, and the last."""
    ends = (to_lists(x[: 2 * ROW]) + to_lists(x[-1:]) for x in map(np.asarray, matrix))
    return dict(zip(("rows", "cols", "vals"), ends, strict=True))


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp, n, m, p = e.xp, given["n"], given["m"], given["p"]

    def objective(unknowns: Tree, seen: Array, features: Array) -> Tree:
        *_, weights = observed = look_up(unknowns, seen)
        return xp.stack(reproject(e, observed, features), 1), weight_error(weights)

    def jacobian(unknowns: Tree, seen: Array, features: Array) -> Tree:
        """In compressed rows: two for each observation, and then one for each weight."""
        *_, weights = observed = look_up(unknowns, seen)
        # No two observations share an entry of `observed`, so one sweep gives a row of each.
        _, pull_back = e.vjp(lambda *observed: reproject(e, observed, features), *observed)
        one, zero = xp.ones_like(weights), xp.zeros_like(weights)
        blocks = xp.stack([*pull_back((one, zero)), *pull_back((zero, one))]).T
        slopes = e.grad(lambda weights: weight_error(weights).sum())(weights)

        count = functools.partial(xp.arange, dtype=seen.dtype)
        of_camera = seen[0][:, None] * CAMERA + count(CAMERA)
        of_point = seen[1][:, None] * POINT + count(POINT) + n * CAMERA
        of_weight = count(p) + n * CAMERA + m * POINT
        columns = xp.concatenate([of_camera, of_point, of_weight[:, None]] * 2, 1)
        return (
            xp.concatenate([count(2 * p) * ROW, count(p + 1) + 2 * p * ROW]),
            xp.concatenate([columns.ravel(), of_weight]),
            xp.concatenate([blocks.ravel(), slopes]),
        )

    def repeat(name: str, times: int) -> Array:
        return np.repeat(floats(given[name])[None], times, 0)

    unknowns = (repeat("cam", n), repeat("x", m), repeat("w", p))
    seen = (np.arange(p) % [[n], [m]]).astype(np.int32)
    arguments = (unknowns, seen, repeat("feat", p))
    if function == "objective":
        return Task(objective, arguments, encode_errors)
    return Task(jacobian, arguments, encode_jacobian)


def draw(rng: np.random.Generator, n: int, m: int, p: int) -> Json:
    lengths = {"cam": CAMERA, "x": POINT, "feat": 2}
    arrays = {name: rng.random(length).tolist() for name, length in lengths.items()}
    return {"n": n, "m": m, "p": p, "w": rng.random(), **arrays}
