"""Optimizers, random numbers, checkpoints and data parallelism."""

import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.special
import scipy.stats

import topos
from support.package import assert_close, assert_same, mpirun, normal, run_python
from topos import nn, optim, random

KEY = random.key(42)


def sgd(rate, momentum=0.0, nesterov=False):
    def update(p, g, held, t):
        held["v"] = momentum * held.get("v", 0) + g
        return p - rate(t - 1) * (g + momentum * held["v"] if nesterov else held["v"])

    return update


def adam(rate, b1=0.9, b2=0.999, eps=1e-8, decay=lambda p: 0):
    def update(p, g, held, t):
        m = held["m"] = b1 * held.get("m", 0) + (1 - b1) * g
        v = held["v"] = b2 * held.get("v", 0) + (1 - b2) * g * g
        return p - rate * (m / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + eps) + decay(p) * p)

    return update


def matrices(tree):
    return topos.tree.map(lambda p: p.ndim > 1, tree)


def decay_matrices(p):
    return 0.3 * (p.ndim > 1)


@pytest.mark.parametrize(
    ("optimizer", "reference"),
    [
        (optim.Sgd(0.1), sgd(lambda t: 0.1)),
        (optim.Sgd(optim.linear_schedule(0.4, 0.1, 3), 0.9), sgd(lambda t: 0.4 - 0.1 * t, 0.9)),
        (optim.Sgd(0.1, 0.8, nesterov=True), sgd(lambda t: 0.1, 0.8, True)),
        (optim.Adam(), adam(1e-3)),
        (optim.Adam(0.1, b1=0.5, b2=0.7, eps=0.1), adam(0.1, 0.5, 0.7, 0.1)),
        (optim.AdamW(0.1), adam(0.1, decay=lambda p: 0.01)),
        (optim.AdamW(0.1, weight_decay=0.3, mask=matrices), adam(0.1, decay=decay_matrices)),
        (
            optim.AdamW(0.1, weight_decay=0.3, mask=matrices(nn.Linear(3, 2, 0))),
            adam(0.1, decay=decay_matrices),
        ),
    ],
)
def test_optimizers_follow_their_formulas(optimizer, reference):
    model = nn.Linear(3, 2, 0, dtype=np.float64)
    expected, held = [p.copy() for p in model.parameters()], [{}, {}]
    state, update = optimizer.init(model), topos.jit(optimizer.update, donate=(0, 2))
    for t in range(1, 5):
        grads = topos.tree.map(lambda p, t=t: normal(*p.shape, seed=t), model)
        model, state = update(model, grads, state)
        triples = zip(expected, grads.parameters(), held, strict=True)
        expected = [reference(*triple, t) for triple in triples]
    assert_close(model, expected)
    assert state.count == 4 and update.cache_size() == 1


def test_an_update_is_differentiable_and_its_rate_may_be_traced():
    def loss_after_step(rate, w):
        optimizer = optim.Sgd(rate)
        return optimizer.update(w, 2 * w, optimizer.init(w))[0] ** 2

    slope = topos.jit(topos.grad(loss_after_step))
    assert [slope(rate, np.float32(3)) for rate in (0.25, 0.5)] == [-18, 0]
    assert slope.cache_size() == 1


def test_narrow_parameters_keep_their_type_and_integers_stay():
    model = {"w": np.ones(2, topos.bfloat16), "steps": np.arange(2)}
    new, state = optim.Adam(0.5).update(model, model, optim.Adam().init(model))
    assert_same(new, {"w": np.full(2, 0.5, topos.bfloat16), "steps": np.arange(2)})
    assert state.moments["mean"]["w"].dtype == np.float32


def test_schedules():
    def half_cosine(t, steps):
        return (1 + np.cos(np.pi * np.clip(t / steps, 0, 1))) / 2

    t = np.arange(14)
    for schedule, expected in [
        (optim.linear_schedule(1, 0.5, 10), np.interp(t, [0, 10], [1, 0.5])),
        (optim.exponential_decay(2, 4, 0.5), 2 * 0.5 ** (t / 4)),
        (optim.cosine_decay_schedule(2, 10, 0.1), 0.2 + 1.8 * half_cosine(t, 10)),
        (
            optim.warmup_cosine_decay_schedule(0, 2, 4, 10, 0.5),
            np.where(t < 4, t / 2, 0.5 + 1.5 * half_cosine(t - 4, 6)),
        ),
    ]:
        assert_close([schedule(t), schedule(3)], [expected, expected[3]])


def test_clipping():
    grads = {"a": np.array([3.0, 0.0]), "b": np.array(-4.0)}
    assert optim.global_norm(grads) == 5
    assert_close(optim.clip_by_global_norm(grads, 1), [np.array([0.6, 0]), -0.8])
    assert_same(optim.clip_by_global_norm(grads, 6), grads)
    assert_same(optim.clip_by_global_norm(np.zeros(2), 1), np.zeros(2))
    assert_close(optim.clip_by_value(grads, 2), [np.array([2, 0]), -2])
    optimizer = optim.Sgd(1, clip_norm=1)
    assert_close(
        optimizer.update(grads, grads, optimizer.init(grads))[0], [np.array([2.4, 0]), -3.2]
    )


def test_bits_are_philoxs():
    # The known answer of Philox4x32-10 for a key and a counter of zeros.
    assert random.bits(random.key(0), 4).tolist() == [
        0x6627E8D5,
        0xE169C58D,
        0xBC57AC4C,
        0x9B00DBD8,
    ]


def test_split_takes_a_shape():
    assert_same(random.split(KEY, (2, 3)), random.split(KEY, 6).reshape(2, 3, 2))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_uniform_never_rounds_up_to_its_upper_bound(dtype):
    grid = dtype(1) + np.arange(5, dtype=dtype) * np.finfo(dtype).eps
    draw = topos.jit(lambda key: random.uniform(key, 4000, dtype, grid[0], grid[4]))
    values, counts = np.unique(draw(KEY), return_counts=True)
    assert_same(values, grid[:4])
    assert scipy.stats.chisquare(counts).pvalue > 1e-3


def test_keys_are_the_same_traced_or_not_and_all_differ():
    seeds = [0, 1, -1, 2**32, 2**62 + 12345, -(2**63)]
    derive = lambda seed: (random.key(seed), random.fold_in(KEY, seed))  # noqa: E731
    keys = [derive(seed) for seed in seeds]
    assert_same(keys, list(map(topos.jit(derive), seeds)))
    children = random.split(KEY, 50)
    every = [KEY, *topos.tree.leaves(keys), *children, *random.split(children[0], 50)]
    assert len({tuple(key) for key in every}) == len(every)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(dtype):
    def draw(key):
        first, second, third = random.split(key, 3)
        return (
            random.uniform(first, (100, 200), dtype, -1, 3),
            random.normal(second, 20000, dtype),
            random.bernoulli(third, 0.3, 20000),
        )

    uniform, gaussian, coins = draw(KEY)
    assert_same(topos.jit(draw, numerics="exact")(KEY), (uniform, gaussian, coins))
    assert uniform.dtype == gaussian.dtype == dtype
    assert scipy.stats.kstest(uniform.ravel(), scipy.stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert scipy.stats.kstest(gaussian, scipy.stats.norm.cdf).pvalue > 0.01
    assert scipy.stats.binomtest(int(coins.sum()), coins.size, 0.3).pvalue > 0.01


def test_categorical():
    logits = np.array([[0.0, 1.0, -np.inf, 2.0], [-np.inf, -np.inf, 0.0, -np.inf]], np.float32)
    drawn = random.categorical(KEY, logits.T, axis=0, shape=(20000, 2))
    counts = np.bincount(drawn[:, 0])
    assert counts[2] == 0 and (drawn[:, 1] == 2).all()
    expected = 20000 * scipy.special.softmax([0.0, 1.0, 2.0])
    assert scipy.stats.chisquare(counts[[0, 1, 3]], expected).pvalue > 0.01
    assert random.categorical(KEY, logits).shape == (2,)


def test_a_resumed_run_continues_bit_for_bit(tmp_path):
    optimizer = optim.AdamW(optim.cosine_decay_schedule(0.1, 8), clip_norm=1.0)
    x = normal(16, 4, dtype=np.float32)

    def start(seed):
        layers = nn.Linear(4, 4, seed), nn.BatchNorm(4), nn.Dropout(0.2), nn.Linear(4, 4, seed + 1)
        layers[3].weight = layers[0].weight
        model = nn.Sequential(*layers)
        return {"model": model, "state": optimizer.init(model), "key": random.key(seed), "step": 0}

    @topos.jit(donate=0)
    def step(run):
        def loss(model):
            y, model = model.apply(x, train=True, key=random.fold_in(run["key"], run["step"]))
            return nn.mse(y, x), model

        grads, model = topos.grad(loss, has_aux=True)(run["model"])
        model, state = optimizer.update(model, grads, run["state"])
        return run | {"model": model, "state": state, "step": run["step"] + 1}

    run, path = step(step(start(0))), tmp_path / "run.safetensors"
    topos.save(path, run)
    resumed = topos.restore(path, start(9))
    assert resumed["model"][3].weight is resumed["model"][0].weight and resumed["step"] == 2
    assert_same(step(step(resumed)), step(step(run)))
    names = safetensors.numpy.load_file(path).keys()
    assert {"model.layers.1.running_var", "state.moments.mean.layers.0.weight"} <= names
    assert "model.layers.3.weight" not in names


def test_any_array_is_saved_as_it_is_and_ties_are_kept(tmp_path):
    shared = normal(2, 3)
    tree = {"a": shared, "b": [shared, shared.T, shared[::-1]], "né": shared.astype(topos.bfloat16)}
    tree |= {"flag": True, "rate": 0.1, "count": np.array(3)}
    topos.save(tmp_path / "f", tree)
    restored = topos.restore(tmp_path / "f", tree)
    assert_same(restored, tree)
    assert restored["a"] is restored["b"][0] and restored["a"].flags.writeable
    assert restored["flag"] is True
    assert_same(topos.restore(tmp_path / "f"), topos.tree.named_leaves(tree))


def test_a_checkpoint_of_the_first_release_still_opens():
    """It holds these layers, and Adam's state, after one step along gradients of ones."""
    model = nn.Sequential(nn.Linear(2, 2, 0), nn.BatchNorm(2), nn.LayerNorm(2))
    like = {"model": model, "state": optim.Adam().init(model), "tied": [np.ones(3)] * 2}
    run = topos.restore(Path(__file__).parents[1] / "Inputs/checkpoint-0.1.safetensors", like)
    assert_close(run["model"].parameters(), [p - 1e-3 for p in model.parameters()], 1e-6)
    assert_same(run["model"].named_buffers()[1][1], np.ones(2, np.float32))
    assert_close(run["state"].moments["mean"]["layers.0.bias"], np.full(2, 0.1), 1e-6)
    assert run["state"].count == 1 and run["tied"][0] is run["tied"][1]


def test_entries_that_do_not_fit_are_named(tmp_path):
    topos.save(tmp_path / "f", {"old": np.ones(1), "w": np.ones((2, 3)), "b": np.ones(1, "f")})
    with pytest.raises(ValueError) as caught:
        topos.restore(tmp_path / "f", {"new": np.ones(1), "w": np.ones((3, 2)), "b": np.ones(1)})
    for fault in (
        "'new' is missing",
        "'old' is extra",
        "'w' is float64 (2, 3), not float64 (3, 2)",
    ):
        assert fault in str(caught.value)
    assert "'b' is float32 (1,), not float64 (1,)" in str(caught.value)
    assert topos.restore(tmp_path / "f", {"old": np.zeros(1)}, strict=False)["old"] == 1

    (tmp_path / "f").write_bytes((tmp_path / "f").read_bytes()[:-3])
    with pytest.raises(ValueError, match="as safetensors"):
        topos.restore(tmp_path / "f")
    with pytest.raises(FileNotFoundError, match="absent"):
        topos.restore(tmp_path / "absent")


@pytest.mark.parametrize("ties", ["", "[1]", '{"b": "c"}', '{"b": []}', "[" * 100_000], ids=len)
def test_damaged_ties_are_refused(tmp_path, ties):
    safetensors.numpy.save_file({"a": np.ones(2)}, tmp_path / "f", {"topos.ties": ties})
    with pytest.raises(ValueError, match="as safetensors"):
        topos.restore(tmp_path / "f")


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "f"
    topos.save(path, np.ones(2))
    with pytest.raises(TypeError, match="'b'"):
        topos.save(path, {"a": np.zeros(2), "b": "text"})
    with pytest.raises(FileNotFoundError, match="absent"):
        topos.save(tmp_path / "absent" / "f", np.zeros(2))
    script = f"""
        import resource, numpy as np, pytest, topos
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(OSError, match="too large"):
            topos.save({str(path)!r}, np.zeros(10000))
    """
    run_python(script)
    assert os.listdir(tmp_path) == ["f"]
    assert_same(topos.restore(path, np.zeros(2)), np.ones(2))


DATA_PARALLEL = """
    import sys, numpy as np, pytest, topos
    from topos import distributed, nn, optim

    rng = np.random.default_rng(0)
    batch = rng.standard_normal((16, 5), np.float32), rng.integers(0, 3, 16)
    model, optimizer = nn.Mlp([5, 8, 3], distributed.rank()), optim.Sgd(0.5, momentum=0.9)
    model, state = distributed.broadcast((model, optimizer.init(model)), bucket_bytes=100)
    gradient = topos.jit(topos.grad(lambda model, x, y: nn.cross_entropy(model(x), y)))
    for _ in range(5):
        grads = distributed.average(gradient(model, *distributed.shard(batch)), bucket_bytes=200)
        model, state = optimizer.update(model, grads, state)
    topos.save(f"{distributed.rank()} of {distributed.size()}", model)

    rank = distributed.rank()
    mixed = distributed.average((float(rank), np.full(2, rank, topos.bfloat16), rank))
    assert mixed[0] == mixed[1][0] == (distributed.size() - 1) / 2 and mixed[2] == rank
    if distributed.size() > 1:
        with pytest.raises(ValueError, match="differ"):
            distributed.average(np.ones(1 + rank))
        with pytest.raises(ValueError, match="among 2 ranks"):
            distributed.shard(np.ones(3))
"""


def test_two_ranks_on_half_batches_match_one_on_the_whole(tmp_path):
    for ranks in (1, 2):
        run_python(DATA_PARALLEL, *mpirun(ranks), cwd=tmp_path)
    whole, first, second = (
        topos.restore(tmp_path / name) for name in ("0 of 1", "0 of 2", "1 of 2")
    )
    assert_same(first, second)
    assert_close(first, whole, 1e-5)
    assert not np.allclose(whole["layers.0.weight"], nn.Mlp([5, 8, 3], 0).layers[0].weight)


@pytest.mark.parametrize(
    ("mistake", "name"),
    [
        (lambda: optim.Sgd(-0.1), "learning_rate"),
        (lambda: optim.Sgd(0.1, clip_norm=-1), "clip_norm"),
        (lambda: optim.Adam(b1=1.0), "b1"),
        (lambda: optim.AdamW(b2=float("nan")), "b2"),
        (lambda: optim.Adam(eps=-1e-8), "eps"),
        (lambda: optim.clip_by_global_norm(np.ones(2), -1.0), "max_norm"),
        (lambda: optim.clip_by_value(np.ones(2), -1.0), "max_value"),
    ],
)
def test_a_setting_that_would_ruin_training_is_refused(mistake, name):
    with pytest.raises(ValueError, match=f"{name} must be at least 0"):
        mistake()


@pytest.mark.parametrize("rows", [100_000, 2_000_000_000])
def test_a_step_on_a_few_rows_does_not_copy_the_table(rows):
    def step(table, ids, rate):
        return table - rate * topos.grad(lambda table: (table[ids] ** 2).sum())(table)

    table = np.broadcast_to(np.float32(0), (rows, 32))
    lowered = topos.jit(step, donate=0).lower(table, np.zeros(16, np.int32), 0.1)
    assert lowered._program.compile(False, 0, "native", []).workspace_bytes < table.nbytes / 10
