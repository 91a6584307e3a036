"""The evals in Topos."""

import functools
from collections.abc import Callable

import topos
from gradbench.engines import Array, Engine, Function, Tree


class Implementation(Engine):
    xp = topos
    grad = staticmethod(topos.grad)
    sigmoid = staticmethod(topos.nn.sigmoid)
    vjp = staticmethod(topos.vjp)
    jvp = staticmethod(topos.jvp)
    scan = staticmethod(topos.scan)
    checkpoint = staticmethod(topos.checkpoint)
    logsumexp = staticmethod(topos.logsumexp)
    max = staticmethod(topos.max)
    min = staticmethod(topos.min)

    def bind(self, f: Function, arguments: Tree) -> Callable[[], Tree]:
        compiled = f if isinstance(f, topos.Loaded) else topos.jit(f)
        return functools.partial(compiled, *topos.tree.map(topos.asarray, arguments))

    def map(self, f: Function, rows: Array) -> Array:
        return topos.scan(lambda _, row: (None, f(row)), None, rows)[1]
