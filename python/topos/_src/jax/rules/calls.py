"""Primitives that hold jaxprs: calls, loops and branches."""

from typing import Any

from topos._src.core.tracer import Tracer
from topos._src.jax.translate import rule, translate
from topos._src.numpy.elementwise import where
from topos._src.transforms import control
from topos._src.transforms.branches import switch


@rule(
    "jit",
    "closed_call",
    "call",
    "composite",
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vmap_call",
)
def _call(avals: Any, *operands: Tracer, **options: Any) -> list[Tracer]:
    return translate(
        next(options[x] for x in ("jaxpr", "call_jaxpr", "call") if x in options), operands
    )


@rule("remat2")
def _recompute(avals: Any, *operands: Tracer, jaxpr: Any, **options: Any) -> list[Tracer]:
    if not options["differentiated"]:
        return translate(jaxpr, operands)
    # The compiler would otherwise find that it has computed all this before, and keep it.
    return control.checkpoint(translate)(jaxpr, operands)


@rule("custom_linear_solve")
def _solve(avals: Any, *operands: Tracer, const_lengths: Any, jaxprs: Any) -> list[Tracer]:
    first = const_lengths.matvec + const_lengths.vecmat
    constants = operands[first : first + const_lengths.solve]
    return translate(jaxprs.solve, (*constants, *operands[sum(const_lengths) :]))


@rule("scan")
def _scan(
    avals: Any,
    *operands: Tracer,
    jaxpr: Any,
    length: int,
    reverse: bool,
    num_consts: int,
    num_carry: int,
) -> list[Tracer]:
    constants, rest = operands[:num_consts], list(operands[num_consts:])

    def step(carries: list[Tracer], rows: list[Tracer]) -> tuple[list[Tracer], list[Tracer]]:
        results = translate(jaxpr, (*constants, *carries, *rows))
        return results[:num_carry], results[num_carry:]

    carries, stacks = control.scan(step, rest[:num_carry], rest[num_carry:], length, reverse)
    return [*carries, *stacks]


@rule("while")
def _while(
    avals: Any,
    *operands: Tracer,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Tracer]:
    first = cond_nconsts + body_nconsts

    def test(carries: list[Tracer]) -> Tracer:
        return translate(cond_jaxpr, (*operands[:cond_nconsts], *carries))[0]

    def step(carries: list[Tracer]) -> list[Any]:
        results = translate(body_jaxpr, (*operands[cond_nconsts:first], *carries))
        if not cond_jaxpr.out_avals[0].shape:
            return results
        # Under `vmap`, each entry has a condition of its own.
        goes_on = test(carries)
        return [
            where(goes_on.reshape(goes_on.shape + (1,) * (new.ndim - goes_on.ndim)), new, old)
            for new, old in zip(results, carries, strict=True)
        ]

    last: list[Tracer] = control.while_loop(lambda x: test(x).any(), step, list(operands[first:]))
    return last


@rule("cond")
def _branch(
    avals: Any, index: Tracer, *operands: Tracer, branches: Any, **options: Any
) -> list[Tracer]:
    if platforms := options.get("branches_platforms"):
        return translate(branches[_find_cpu(None, platforms=platforms)], operands)
    results: list[Tracer] = switch(
        index, [lambda own=x: translate(own, operands) for x in branches]
    )
    return results


@rule("platform_index")
def _find_cpu(aval: Any, *, platforms: Any) -> int:
    """None stands for all that are not listed."""
    return next(at for at, names in enumerate(platforms) if names is None or "cpu" in names)
