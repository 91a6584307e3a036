"""The evals in PyTorch. It runs eagerly, since torch.compile would unroll their long loops."""

import functools
from collections.abc import Callable

import optree
import torch

from gradbench.engines import Array, Function, Peer, Tree

torch.set_default_dtype(torch.float64)


class Implementation(Peer):
    xp = torch
    logsumexp = staticmethod(torch.logsumexp)
    max = staticmethod(torch.amax)
    min = staticmethod(torch.amin)
    sigmoid = staticmethod(torch.sigmoid)
    vjp = staticmethod(torch.func.vjp)

    def __init__(self) -> None:
        self._in_grad = self._in_jvp = False

    def bind(self, f: Function, arguments: Tree) -> Callable[[], Tree]:
        return functools.partial(f, *optree.tree_map(torch.tensor, arguments))

    def grad(self, f: Function) -> Function:
        # Plain autograd spends less on each op than torch.func, but cannot run inside it.
        if self._in_jvp:
            return lambda *arguments: torch.func.grad(f)(*arguments)

        def gradient(x: Tree, *others: Tree) -> Tree:
            leaves, structure = optree.tree_flatten(x)
            leaves = [v if v.requires_grad else v.detach().requires_grad_() for v in leaves]
            is_nested, self._in_grad = self._in_grad, True
            try:
                y = f(structure.unflatten(leaves), *others)
            finally:
                self._in_grad = is_nested
            return structure.unflatten(torch.autograd.grad(y, leaves, create_graph=is_nested))

        return gradient

    def jvp(self, f: Function, primals: Tree, tangents: Tree) -> tuple[Tree, Tree]:
        was_in_jvp, self._in_jvp = self._in_jvp, True
        try:
            value, slope = torch.func.jvp(f, primals, tangents)
        finally:
            self._in_jvp = was_in_jvp
        return value, slope

    def map(self, f: Function, rows: Array) -> Array:
        return torch.vmap(f)(rows)

    def scan(self, f: Function, init: Tree, xs: Tree = None, length: int | None = None) -> Tree:
        if xs is None:
            rows: Tree = [None] * (length or 0)
        else:
            rows = zip(*xs, strict=True) if isinstance(xs, tuple) else xs
        carry, ys = init, []
        for row in rows:
            carry, y = f(carry, row)
            ys.append(y)
        return carry, None if ys[0] is None else torch.stack(ys)

    def checkpoint(self, f: Function) -> Function:
        return f

    def while_loop(self, goes_on: Function, step: Function, state: Tree) -> Tree:
        while goes_on(state):
            state = step(state)
        return state

    def cond(self, condition: Array, then: Function, otherwise: Function) -> Tree:
        return then() if condition else otherwise()
