"""The GradBench tool, through its protocol.

Each function is compared with a plain one in NumPy, and each derivative with that one's slopes.
"""

import itertools
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.transform import Rotation

from support import SOURCE

COMMAND = [sys.executable, "-m", "gradbench.tool"]
FOLDER = SOURCE / "benchmarks"


@pytest.fixture(scope="module")
def send():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    numbers = itertools.count()
    with subprocess.Popen(COMMAND, cwd=FOLDER, text=True, **pipes) as tool:

        def send(**message):
            message["id"] = next(numbers)
            print(json.dumps(message, default=np.ndarray.tolist), file=tool.stdin, flush=True)
            response = json.loads(tool.stdout.readline())
            assert response.pop("id") == message["id"]
            return response

        yield send
    assert tool.returncode == 0


@pytest.fixture
def evaluate(send):
    def evaluate(module, function, given):
        response = send(kind="evaluate", module=module, function=function, input=given)
        assert response["success"], response["error"]
        return response["output"]

    return evaluate


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def slopes(f, x, step=1e-6):
    """Central differences, with the axes of `x` last."""
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    columns = np.stack([np.subtract(f(x + h), f(x - h)) / (2 * step) for h in nudges], -1)
    return columns.reshape(*columns.shape[:-1], *x.shape)


def assert_value(actual, expected):
    np.testing.assert_allclose(np.array(actual), expected, rtol=1e-10, atol=1e-12, strict=True)


def assert_slopes(actual, expected):
    np.testing.assert_allclose(np.array(actual), expected, rtol=1e-6, atol=1e-7, strict=True)


def test_messages_that_ask_for_nothing_are_acknowledged(send):
    assert send(kind="start", eval="lse") == {"tool": "topos"}
    assert send(kind="define", module="lse") == {"success": True}
    assert send(kind="analysis", of=1, valid=True) == {}
    assert send(kind="of a later version") == {}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"kind": "define", "module": "descent"}, "no module 'descent'"),
        ({"module": "lse", "function": "hessian", "input": {}}, "no 'hessian'"),
        ({"module": "lse", "function": "primal", "input": {}}, "KeyError: 'x'"),
    ],
)
def test_a_failure_names_its_cause_and_the_session_goes_on(send, evaluate, message, cause):
    response = send(**{"kind": "evaluate"} | message)
    assert not response["success"] and cause in response["error"]
    assert evaluate("hello", "square", 3.0) == 9


def test_a_line_that_is_no_message_is_an_error():
    done = subprocess.run(COMMAND, cwd=FOLDER, input="[]\n", text=True, capture_output=True)
    assert done.returncode == 1 and "with an id and a kind, not '[]'" in done.stderr


def test_a_call_is_repeated_until_both_limits_are_met(send):
    def time_runs(runs, seconds):
        given = {"x": [1.0], "min_runs": runs, "min_seconds": seconds}
        timings = send(kind="evaluate", module="lse", function="primal", input=given)["timings"]
        return [t["nanoseconds"] for t in timings if t["name"] == "evaluate"]

    assert len(time_runs(7, 0)) == 7
    times = time_runs(0, 0.001)
    assert sum(times[:-1]) < 1e6 <= sum(times)


def test_hello(evaluate):
    assert evaluate("hello", "square", -1.5) == 2.25
    assert evaluate("hello", "double", -1.5) == -3


def test_lse(evaluate, rng):
    x = np.append(rng.normal(800, 1, 20), [805, 805])
    assert_value(evaluate("lse", "primal", {"x": x}), special.logsumexp(x))
    assert_value(evaluate("lse", "gradient", {"x": x}), special.softmax(x))


def test_llsq(evaluate, rng):
    x, t = rng.random(6), np.arange(-8, 9) / 8
    powers = np.vander(t, len(x), increasing=True)
    errors = powers @ x - np.sign(t)
    assert_value(evaluate("llsq", "primal", {"x": x, "n": len(t)}), errors @ errors / 2)
    assert_value(evaluate("llsq", "gradient", {"x": x, "n": len(t)}), errors @ powers)


@pytest.mark.parametrize("n", [1, 3, 5, 9])
def test_det(evaluate, rng, n):
    a = rng.random((n, n))
    given, expected = {"A": a.ravel(), "ell": n}, np.linalg.det(a)
    assert_value(evaluate("det", "primal", given), expected)
    assert_value(evaluate("det", "gradient", given), expected * np.linalg.inv(a).T.ravel())


def test_ode(evaluate, rng):
    # The solution is a polynomial in time, and the method is exact up to the fourth degree.
    x = rng.random(4) + 0.5
    y = np.cumprod(x) * [2**k / math.factorial(k) for k in range(1, 5)]
    assert_value(evaluate("ode", "primal", {"x": x, "s": 3}), y)
    assert_value(evaluate("ode", "gradient", {"x": x, "s": 3}), y[-1] / x)


def test_kmeans(evaluate, rng):
    points = rng.random((40, 3))
    given = {"points": points, "centroids": points[:4]}
    distances = ((points[:, None] - points[:4]) ** 2).sum(2)
    means = [points[distances.argmin(1) == k].mean(0) for k in range(4)]
    assert_value(evaluate("kmeans", "cost", given), distances.min(1).sum())
    assert_value(evaluate("kmeans", "dir", given), points[:4] - means)


def test_gmm(evaluate, rng):
    d, k, n, m, gamma = 4, 2, 5, 1, 0.7
    x = rng.normal(size=(n, d))
    shapes = {"alpha": k, "mu": (k, d), "q": (k, d), "l": (k, 6)}
    parameters = {name: rng.normal(0, 0.3, shape) for name, shape in shapes.items()}

    def posterior(p):
        density, prior = 0, 0
        for i, weight in enumerate(special.softmax(p["alpha"])):
            factor = np.diag(np.exp(p["q"][i]))
            factor[[1, 2, 3, 2, 3, 3], [0, 0, 0, 1, 1, 2]] = p["l"][i]
            precision = factor.T @ factor
            density += weight * stats.multivariate_normal.pdf(
                x, p["mu"][i], np.linalg.inv(precision)
            )
            prior += stats.wishart.logpdf(precision, d + m + 1, np.eye(d) / gamma**2)
        return np.log(density).sum() + prior

    given = {"d": d, "k": k, "n": n, "m": m, "gamma": gamma, "x": x, **parameters}
    assert_value(evaluate("gmm", "objective", given), posterior(parameters))
    gradient = evaluate("gmm", "jacobian", given)
    for name, value in parameters.items():
        expected = slopes(lambda v, name=name: posterior(parameters | {name: v}), value)
        assert_slopes(gradient[name], expected)


def test_lstm(evaluate, rng):
    layers, bits = 2, 3
    main, extra = rng.random((2 * layers, 4 * bits)), rng.random((3, bits))
    state, sequence = rng.random((2 * layers, bits)), rng.integers(2, size=(6, bits))

    def loss(parameters):
        gates = parameters[: main.size].reshape(layers, 2, 4, bits)
        scale_in, scale_out, shift = parameters[main.size :].reshape(3, bits)
        states, total = state.reshape(layers, 2, bits).copy(), 0
        for character, following in itertools.pairwise(sequence):
            x = character * scale_in
            for (weight, bias), (hidden, cell) in zip(gates, states, strict=True):
                z = np.array([x, hidden, x, hidden]) * weight + bias
                forget, admit, emit = special.expit(z[:3])
                cell[:] = cell * forget + admit * np.tanh(z[3])
                x = hidden[:] = emit * np.tanh(cell)
            scores = x * scale_out + shift
            total += following @ (np.log(np.exp(scores).sum() + 2) - scores)
        return total / sequence[1:].size

    given = {"main_params": main, "extra_params": extra, "state": state, "sequence": sequence}
    parameters = np.append(main, extra)
    assert_value(evaluate("lstm", "objective", given), loss(parameters))
    assert_slopes(evaluate("lstm", "jacobian", given), slopes(loss, parameters))


@pytest.mark.parametrize("rotation", [[0.3, -0.2, 0.5], [0.0, 0.0, 0.0]])
def test_ba(evaluate, rng, rotation):
    n, m, p = 2, 3, 20
    camera, point, weight = np.append(rotation, rng.random(8)), rng.random(3) + 2, 0.4
    feature = rng.random(2)

    def errors(unknowns):
        r, centre, focus, principal, radial, point, weight = np.split(
            unknowns, [3, 6, 7, 9, 11, 14]
        )
        seen = Rotation.from_rotvec(r).apply(point - centre)
        image = seen[:2] / seen[2]
        distorted = image * np.polyval([*radial[::-1], 1], image @ image)
        return weight * (focus * distorted + principal - feature)

    given = {"n": n, "m": m, "p": p, "cam": camera, "x": point, "w": weight, "feat": feature}
    unknowns = np.hstack([camera, point, weight])
    objective = evaluate("ba", "objective", given)
    assert_value(objective["reproj_error"].pop("elements"), errors(unknowns))
    assert_value(objective["w_err"].pop("element"), 1 - weight**2)
    assert objective == {"reproj_error": {"repeated": p}, "w_err": {"repeated": p}}

    jacobian = evaluate("ba", "jacobian", given)
    assert_slopes(jacobian["vals"], np.append(slopes(errors, unknowns), -2 * weight))
    assert jacobian["rows"] == [*range(0, 450, 15), 31 * p]
    assert jacobian["cols"] == [*range(11), 22, 23, 24, 31] * 2 + [30 + p]


@pytest.mark.parametrize("in_triangles", [False, True])
def test_ht(evaluate, rng, in_triangles):
    parents = [-1, 0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19, 0]
    at_rest, inverse = np.eye(4) + rng.normal(0, 0.2, (2, 22, 4, 4))
    positions, weights = rng.random((7, 4)), rng.random((7, 22)) / 11
    triangles, matches = rng.integers(7, size=(6, 3)), rng.integers(6, size=5)
    pose, us, points = rng.normal(size=26), rng.random((5, 2)), rng.random((5, 3))

    def errors(pose, us):
        angles = np.zeros((22, 3))
        for finger, (a, spread, b, c) in enumerate(pose[6:].reshape(5, 4)):
            angles[4 * finger + 2 : 4 * finger + 5] = [[a, 0, spread], [b, 0, 0], [c, 0, 0]]
        bones = np.tile(np.eye(4), (22, 1, 1))
        bones[:, :3, :3] = Rotation.from_euler("xyz", angles).as_matrix()
        for i, parent in enumerate(parents):
            bones[i] = (np.eye(4) if parent < 0 else bones[parent]) @ at_rest[i] @ bones[i]
        skin = np.einsum("vb,bij,vj->vi", weights, bones @ inverse, positions)[:, :3]
        skin = Rotation.from_rotvec(pose[:3]).apply(skin * [-1 if in_triangles else 1, 1, 1])
        skin += pose[3:6]
        if not in_triangles:
            return (points - skin[matches]).ravel()
        shares = np.c_[us, 1 - us.sum(1)]
        return (points - np.einsum("pc,pci->pi", shares, skin[triangles[matches]])).ravel()

    model = {"parents": parents, "base_relatives": at_rest, "inverse_base_absolutes": inverse}
    model |= {"base_positions": positions, "weights": weights, "triangles": triangles}
    model |= {"is_mirrored": in_triangles}
    data = {"model": model, "correspondences": matches, "points": points}
    given = {"theta": pose, "us": us if in_triangles else [], "data": data}
    expected = slopes(lambda x: errors(x, us), pose)
    if in_triangles:
        expected = np.c_[slopes(lambda x: errors(pose, x), us).sum(1), expected]
    assert_value(evaluate("ht", "objective", given), errors(pose, us))
    assert_slopes(evaluate("ht", "jacobian", given), expected)


def descend(f, gradient, x):
    rate, streak = 1e-5, 0
    while min(1, rate) * np.linalg.norm(g := gradient(x)) > 1e-5:
        if f(x - rate * g) >= f(x):
            rate, streak = rate / 2, 0
            continue
        x, streak = x - rate * g, streak + 1
        if streak == 10:
            rate, streak = rate * 2, 0
    return x


@pytest.fixture(scope="module")
def best_control():
    def miss(w):
        x, y, vx, vy = 0, 8, 0.75, 0
        while (y + 0.1 * vy).real > 0:
            # Coulomb's law, for each charge.
            offsets = [(x - 10, y - 10 + w), (x - 10, y)]
            ax, ay = (sum(d[i] / (d[0] ** 2 + d[1] ** 2) ** 1.5 for d in offsets) for i in (0, 1))
            x, y, vx, vy = x + 0.1 * vx, y + 0.1 * vy, vx + 0.1 * ax, vy + 0.1 * ay
        return (x - y / vy * vx) ** 2

    # An imaginary step gives the slope without cancellation.
    return descend(miss, lambda w: miss(w + 1e-30j).imag / 1e-30, 0.1)


@pytest.mark.parametrize("modes", ["rr", "rf", "fr", "ff"])
def test_particle(evaluate, best_control, modes):
    assert_value(evaluate("particle", modes, {"w": 0.1}), best_control)


@pytest.mark.parametrize("modes", ["rr", "rf", "fr", "ff"])
def test_saddle(evaluate, modes):
    # The players do not affect each other's slopes, so both go down the same bowl.
    start = np.array([1.0, -0.5])
    end = descend(lambda x: x @ x, lambda x: 2 * x, start)
    assert_value(evaluate("saddle", modes, {"start": start}), np.tile(end, 2))
