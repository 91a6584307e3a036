"""Training steps of Flax and Equinox with Optax, under `topos.jax.jit` in place of their own."""

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from flax.training import train_state

import topos.jax

KEY = jax.random.key(0)
IMAGES, TOKENS = jax.random.normal(KEY, (6, 12, 12, 3)), jax.random.randint(KEY, (6, 9), 0, 20)
LABELS = jnp.arange(6) % 4


def check(step, their_jit, state, *batch):
    """Four steps give the same losses and the same state. Each has a key of its own for dropout."""
    ends = []
    for jit in (their_jit, topos.jax.jit):
        run, held, losses = jit(step), state, []
        for number in range(4):
            held, loss = run(held, jax.random.fold_in(KEY, number), *batch)
            losses.append(loss)
        ends.append((held, losses))
    wanted, found = ends
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    assert len(set(map(float, found[1]))) == 4
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        if not eqx.is_array(theirs):
            assert ours == theirs
        elif jnp.issubdtype(theirs.dtype, jnp.inexact):
            np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5)
        else:
            assert jnp.all(ours == theirs)


def find_loss(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


class Convolutional(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.BatchNorm(False)(linen.Conv(8, (3, 3), 2, use_bias=False)(x))
        x = linen.max_pool(linen.relu(x), (3, 3), (2, 2), "SAME")
        x = linen.GroupNorm(2)(linen.ConvTranspose(4, (2, 2), (2, 2))(x))
        x = linen.avg_pool(linen.Dropout(0.2, deterministic=False)(x), (2, 2), (2, 2))
        return linen.Dense(4)(x.reshape(len(x), -1))


class Sequential(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        x = linen.Embed(20, 16)(tokens)
        attend = linen.MultiHeadAttention(2, dropout_rate=0.1, deterministic=False, use_bias=False)
        x += attend(linen.LayerNorm()(x), mask=linen.make_causal_mask(tokens))
        x = linen.RNN(linen.OptimizedLSTMCell(8))(linen.gelu(linen.remat(linen.Dense)(16)(x)))
        return linen.Dense(4)(x[:, -1])


class State(train_state.TrainState):
    statistics: dict


SCHEDULE = optax.warmup_cosine_decay_schedule(1e-4, 1e-3, 2, 10)
OPTIMIZERS = {
    "adamw": optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(SCHEDULE, eps=1e-5)),
    "accumulated": optax.MultiSteps(optax.apply_if_finite(optax.sgd(0.05, 0.9), 3), 2),
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("model", "x"), [(Convolutional(), IMAGES), (Sequential(), TOKENS)])
def test_linen(model, x, optimizer):
    def step(state, key, x):
        def loss(parameters):
            variables = {"params": parameters, **state.statistics}
            logits, moved = model.apply(variables, x, rngs={"dropout": key}, mutable="batch_stats")
            return find_loss(logits, LABELS), moved

        (value, moved), gradients = jax.value_and_grad(loss, has_aux=True)(state.params)
        return state.apply_gradients(grads=gradients, statistics=moved), value

    variables = jax.jit(model.init)(KEY, x)
    state = State.create(
        apply_fn=None,
        params=variables.pop("params"),
        tx=OPTIMIZERS[optimizer],
        statistics=variables,
    )
    check(step, jax.jit, state, x)


def test_nnx():
    rngs = nnx.Rngs(0)
    layers = [nnx.Linear(3, 8, use_bias=False, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.silu]
    model = nnx.Sequential(*layers, nnx.Dropout(0.3, rngs=rngs), nnx.Linear(8, 4, rngs=rngs))
    graph, state = nnx.split((model, nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)))

    def step(state, key, x):
        model, optimizer = nnx.merge(graph, state)
        loss, gradients = nnx.value_and_grad(
            lambda model: find_loss(model(x).mean((1, 2)), LABELS)
        )(model)
        optimizer.update(model, gradients)
        return nnx.state((model, optimizer)), loss

    check(step, jax.jit, state, IMAGES)


def make_equinox_images():
    keys = jax.random.split(KEY, 2)
    layers = [eqx.nn.Lambda(lambda x: x.transpose(2, 0, 1)), eqx.nn.Conv2d(3, 4, 3, key=keys[0])]
    layers += [eqx.nn.MaxPool2d(2, 2), eqx.nn.Dropout(0.2), eqx.nn.Lambda(jnp.ravel)]
    return eqx.nn.Sequential([*layers, eqx.nn.MLP(100, 4, 16, 2, key=keys[1])]), IMAGES


class Reader(eqx.Module):
    embedding: eqx.nn.Embedding = eqx.nn.Embedding(20, 8, key=KEY)
    attention: eqx.nn.MultiheadAttention = eqx.nn.MultiheadAttention(2, 8, dropout_p=0.1, key=KEY)
    cell: eqx.nn.GRUCell = eqx.nn.GRUCell(8, 4, key=KEY)

    def __call__(self, tokens, key):
        x = jax.vmap(self.embedding)(tokens)
        x = self.attention(x, x, x, key=key)
        return jax.lax.scan(lambda state, row: (self.cell(row, state), None), jnp.zeros(4), x)[0]


@pytest.mark.parametrize("make", [make_equinox_images, lambda: (Reader(), TOKENS)])
def test_equinox(make):
    (model, x), optimizer = make(), OPTIMIZERS["adamw"]

    def step(held, key, x):
        model, state = held
        keys = jax.random.split(key, len(x))
        loss, gradients = eqx.filter_value_and_grad(
            lambda model: find_loss(jax.vmap(model)(x, key=keys), LABELS)
        )(model)
        updates, state = optimizer.update(gradients, state, eqx.filter(model, eqx.is_array))
        return (eqx.apply_updates(model, updates), state), loss

    check(step, eqx.filter_jit, (model, optimizer.init(eqx.filter(model, eqx.is_array))), x)
