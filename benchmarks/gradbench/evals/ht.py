"""Hand tracking: how far measured points lie from the skin of a posed hand, and the Jacobian."""

import numpy as np

from gradbench.engines import Array, Engine, Tree
from gradbench.task import Json, Task, floats

FUNCTIONS = ("objective", "jacobian")
FINGERS = 5
# A pose is a rotation, a translation, and four angles for each finger.
POSE = 6 + 4 * FINGERS
SMALLEST_ROTATION = 1e-4
# CROSS[i] @ v is the cross product of axis i with v.
CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2)


def select_angles(bones: int) -> Array:
    """[axis, bone, entry of the pose], with a 1 where the entry turns the bone about x or z."""
    selection = np.zeros((2, bones, POSE))
    for finger in range(FINGERS):
        bone, entry = 2 + 4 * finger, 6 + 4 * finger
        selection[[0, 1, 0, 0], [bone, bone, bone + 1, bone + 2], entry + np.arange(4)] = 1
    return selection


def turn(e: Engine, cross: Array, angle: Array) -> Array:
    """Rodrigues' rotation matrix, from the matrix of the cross product with its unit axis."""
    identity = e.xp.asarray(np.eye(cross.shape[-1]))
    return identity + e.xp.sin(angle) * cross + (1 - e.xp.cos(angle)) * (cross @ cross)


def turn_hand(e: Engine, rotation: Array) -> Array:
    xp = e.xp
    square = (rotation * rotation).sum()
    turns = square >= SMALLEST_ROTATION**2
    angle = xp.sqrt(xp.where(turns, square, 1))
    axis = xp.where(turns, rotation / angle, 0)
    return turn(e, (axis[:, None, None] * xp.asarray(CROSS)).sum(0), angle)


def place_bones(e: Engine, pose: Array, parents: list[int], at_rest: Array) -> Array:
    """The homogeneous transform of each bone. `at_rest` has them relative to their parents."""
    xp = e.xp
    angles = (xp.asarray(select_angles(len(parents))) @ pose)[:, :, None, None]
    cross = xp.asarray(np.pad(CROSS, ((0, 0), (0, 1), (0, 1))))
    relative = at_rest @ turn(e, cross[2], angles[1]) @ turn(e, cross[0], angles[0])
    absolute: list[Array] = []
    for parent, transform in zip(parents, relative, strict=True):
        absolute.append(transform if parent < 0 else absolute[parent] @ transform)
    return xp.stack(absolute)


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp, data, model = e.xp, given["data"], given["data"]["model"]
    # With `us`, a point belongs to a place in a triangle. Without, it belongs to a vertex.
    has_us = len(given["us"]) > 0
    mirror = np.array([-1.0 if model["is_mirrored"] else 1.0, 1.0, 1.0])

    def place_vertices(pose: Array, hand: Tree) -> Array:
        at_rest, inverse, positions, weights = hand
        bones = (place_bones(e, pose, model["parents"], at_rest) @ inverse)[:, :3]
        bones = (turn_hand(e, pose[:3]) * xp.asarray(mirror)) @ bones
        blended = (weights @ bones.reshape(-1, 12)).reshape(-1, 3, 4)
        return (blended * positions[:, None]).sum(2) + pose[3:6]

    def objective(pose: Array, us: Array, hand: Tree, measured: Tree) -> Array:
        points, matches, triangles = measured
        vertices = place_vertices(pose, hand)
        if not has_us:
            return (points - vertices[matches]).ravel()
        a, b, c = (vertices[corner] for corner in triangles[matches].T)
        u, v = us[:, :1], us[:, 1:]
        return (points - (u * a + v * b + (1 - u - v) * c)).ravel()

    def jacobian(pose: Array, us: Array, hand: Tree, measured: Tree) -> Array:
        def along_pose(direction: Array) -> Array:
            return e.jvp(lambda x: objective(x, us, hand, measured), (pose,), (direction,))[1]

        # An error depends on the `us` of its own point alone, so all points share two columns.
        def along_us(direction: Array) -> Array:
            tangent = direction + xp.zeros_like(us)
            return e.jvp(lambda x: objective(pose, x, hand, measured), (us,), (tangent,))[1]

        columns = e.map(along_pose, xp.asarray(np.eye(POSE)))
        if has_us:
            columns = xp.concatenate([e.map(along_us, xp.asarray(np.eye(2))), columns])
        return xp.stack(list(columns), 1)

    parts = ("base_relatives", "inverse_base_absolutes", "base_positions", "weights")
    hand = tuple(floats(model[part]) for part in parts)
    indices = (np.array(x, np.int32) for x in (data["correspondences"], model["triangles"]))
    measured = (floats(data["points"]), *indices)
    arguments = (floats(given["theta"]), floats(given["us"]), hand, measured)
    return Task(objective if function == "objective" else jacobian, arguments)


def draw(rng: np.random.Generator, points: int, vertices: int, triangles: int = 1084) -> Json:
    # A wrist, four bones for each finger, and a forearm.
    parents = [-1, *(bone if bone % 4 else 0 for bone in range(4 * FINGERS)), 0]
    transforms = np.tile(np.eye(4), (2, len(parents), 1, 1))
    transforms[:, :, :3] += rng.normal(0, 0.2, (2, len(parents), 3, 4))
    model = {
        "parents": parents,
        "base_relatives": transforms[0].tolist(),
        "inverse_base_absolutes": transforms[1].tolist(),
        "base_positions": np.c_[rng.random((vertices, 3)), np.ones(vertices)].tolist(),
        "weights": rng.dirichlet(np.ones(len(parents)), vertices).tolist(),
        "triangles": rng.integers(vertices, size=(triangles, 3)).tolist(),
        "is_mirrored": False,
    }
    data = {
        "model": model,
        "correspondences": rng.integers(triangles, size=points).tolist(),
        "points": rng.random((points, 3)).tolist(),
    }
    us = rng.random((points, 2)).tolist()
    return {"theta": rng.standard_normal(POSE).tolist(), "us": us, "data": data}
