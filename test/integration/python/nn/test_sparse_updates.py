"""Steps of an embedding, whose gradient is never whole, against the interpreter's dense ones."""

import functools
import random
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import topos
from numerics.differential import compare_bits
from support import opt
from topos import optim


def wide(x):
    return x.astype(np.float64)


def weighted(rows, w):
    return (rows * w).sum()


def in_scan(lookup, **options):
    def loss(t, i, w):
        def trip(total, x):
            return total + lookup(t, *x).astype(total.dtype), None

        pairs = i.reshape(2, -1), w.reshape(2, -1, w.shape[-1])
        return topos.scan(trip, topos.zeros((), t.dtype), pairs, **options)[0]

    return loss


def by_token(t, i, w, **options):
    def trip(total, x):
        return total + weighted(t[x[0]], x[1]), None

    return topos.scan(trip, topos.zeros((), t.dtype), (i, w), **options)[0]


def plain(t, i, w):
    return weighted(t[i], w)


def twice(t, i, w):
    return plain(t, i, w) + plain(t, i[::-1], w)


# Each takes a table, 8 indices, and a row of weights for each.
LOOKUPS = {
    "plain": plain,
    "twice": twice,
    "single rows": lambda t, i, w: sum(weighted(t[j], w[k]) for k, j in enumerate([i[0], i[1], 2])),
    "converted": lambda t, i, w: plain(wide(t), i, wide(w)).astype(t.dtype),
    "scan": in_scan(twice),
    "nested scans": in_scan(lambda *x: in_scan(plain, reverse=True)(*x) + plain(*x)),
    "scan by token": by_token,
    "checkpointed scan": functools.partial(by_token, checkpoint=True),
    "checkpointed body": in_scan(topos.checkpoint(twice)),
}

# Each takes the gradients and a traced number.
CHANGES = {
    "scale": lambda gs, c: [g * c for g in gs],
    "divide": lambda gs, c: [g / c for g in gs],
    "shift": lambda gs, c: [g + c for g in gs],
    "round": lambda gs, c: [g.astype(bfloat16).astype(g.dtype) for g in gs],
    "clip by value": optim.clip_by_value,
    "choose": lambda gs, c: [topos.where(g > 1, c, -g) for g in gs],
    "by maximum": lambda gs, c: [g * (c - g * g).max() for g in gs],
    "if finite": lambda gs, c: [topos.where(topos.isfinite(g).all(), g, 0) for g in gs],
}
# These add the gradients up, so they come first, while the sums are still exact.
SUMS = {
    "clip by norm": optim.clip_by_global_norm,
    "by sum": lambda gs, c: [g * (g + 1).sum() for g in gs],
}
STEPS = {
    "down": lambda t, g, rate: t - rate * g,
    "up": lambda t, g, rate: -rate * g + t,
    "widened": lambda t, g, rate: (wide(t) - wide(rate) * wide(g)).astype(t.dtype),
}


def make_step(lookups, changes, step):
    def loss(tables, i, w):
        pairs = enumerate(lookups)
        return sum(f(tables[k % len(tables)], i[k], w[k]) for k, f in pairs)

    def train(tables, i, w, c, rate):
        gradients = topos.grad(loss)(tables, i, w)
        for change in changes:
            gradients = change(gradients, c)
        return [step(t, g, rate) for t, g in zip(tables, gradients, strict=True)]

    return train


@pytest.mark.parametrize("numerics", ["exact", "fast"])
@pytest.mark.parametrize("seed", range(40))
def test_random_steps_have_the_dense_bits(seed, numerics):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    is_exact = numerics == "exact"
    # The other types would round the sums below, which `fast` may reorder.
    dtype = draw.choice([np.float32, np.float64, bfloat16]) if is_exact else np.float32
    lookups = draw.choices(list(LOOKUPS.values()), k=draw.randint(1, 4))
    if draw.random() < 0.15:
        lookups.append(lambda t, i, w: weighted(t, w[0]))
    changes = draw.sample(list(SUMS.values()), draw.randint(0, 1))
    changes += draw.sample(list(CHANGES.values()), draw.randint(0, 2))
    train = make_step(lookups, changes, draw.choice([*STEPS.values(), lambda t, g, rate: g]))
    compiled, dense = topos.jit(train, donate=0, numerics=numerics), topos.interpret(train)

    # The smaller tables have too few rows to spare for all the lookups.
    shape, count = (draw.choice([24, 48, 300, 300]), 3), draw.randint(1, 2)
    edges = [-0.0, 0.0, np.inf, np.nan]
    for c, rate in [(2, 0.5), (0.0, 1), (2, -0.5), draw.choices(edges, k=2)]:
        tables = [rng.choice([*edges, -0.0, 1.5, -3], shape).astype(dtype) for _ in range(count)]
        i = rng.choice([0, 1, 2, 7, -1], (len(lookups), 8)).astype(np.int32)
        # Small integers have the same sum in any order.
        w = rng.normal(size=(*i.shape, 3)) * 2
        w = w if is_exact else w.round()
        w.flat[draw.randrange(w.size)] = draw.choice(edges + [-0.0] * 4)
        others = i, w.astype(dtype), np.array(c, dtype), np.array(rate, dtype)
        expected = dense(tables, *others)
        assert compare_bits(compiled(tables, *others), expected) is None


def count_workspace(train, lookups, numerics, dtype=np.float32):
    """In tables."""
    table, scalar = np.zeros((4000, 64), dtype), np.ones((), dtype)
    i, w = np.zeros((lookups, 8), np.int32), np.zeros((lookups, 8, 64), dtype)
    module = topos.jit(train, donate=0).lower([table, table.copy()], i, w, scalar, scalar).as_text()
    text = opt(module, f"--topos-to-affine=numerics={numerics}")
    assert "memref.alloc(" not in text
    return int(re.search(r"memref<(\d+)xi8> {topos_kernel.workspace", text)[1]) / table.nbytes


@pytest.mark.parametrize("numerics", ["exact", "fast"])
@pytest.mark.parametrize("name", LOOKUPS)
def test_no_lookup_needs_a_whole_gradient(name, numerics):
    train = make_step([LOOKUPS[name], plain, twice], [], STEPS["down"])
    assert count_workspace(train, 3, numerics) < 0.25


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16])
@pytest.mark.parametrize("step", STEPS)
def test_no_change_needs_a_whole_gradient(step, dtype):
    train = make_step([twice, LOOKUPS["scan"]], [*SUMS.values(), *CHANGES.values()], STEPS[step])
    assert count_workspace(train, 2, "fast", dtype) < 0.25
