"""The evals in JAX, each under one `jit`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gradbench.engines import Array, Function, Peer, Tree

jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]


class Implementation(Peer):
    xp = jnp
    grad = staticmethod(jax.grad)
    sigmoid = staticmethod(jax.nn.sigmoid)
    vjp = staticmethod(jax.vjp)
    jvp = staticmethod(jax.jvp)
    scan = staticmethod(jax.lax.scan)
    checkpoint = staticmethod(jax.checkpoint)
    logsumexp = staticmethod(jax.nn.logsumexp)
    max = staticmethod(jnp.max)
    min = staticmethod(jnp.min)
    while_loop = staticmethod(jax.lax.while_loop)
    cond = staticmethod(jax.lax.cond)

    def bind(self, f: Function, arguments: Tree) -> Callable[[], Tree]:
        compiled, placed = jax.jit(f), jax.device_put(arguments)
        return lambda: jax.block_until_ready(compiled(*placed))  # type: ignore[no-untyped-call]

    def map(self, f: Function, rows: Array) -> Array:
        return jax.vmap(f)(rows)

    def scan_small_steps(self, f: Function, init: Tree, xs: Tree) -> Tree:
        return jax.lax.scan(f, init, xs, unroll=4)
