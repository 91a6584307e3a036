"""Counts the work that no implementation of a training step can avoid: its matrix products."""

import math
from typing import Any

from workloads import Workload


def count_products(jaxpr: Any) -> int:
    """The floating-point operations of the products and convolutions in one of JAX's programs."""
    flops = 0
    for equation in jaxpr.eqns:
        results = math.prod(equation.outvars[0].aval.shape) if equation.outvars else 0
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            shape = equation.invars[0].aval.shape
            flops += 2 * results * math.prod(shape[axis] for axis in contracted)
        elif equation.primitive.name == "conv_general_dilated":
            filters = equation.invars[1].aval.shape
            outputs = filters[equation.params["dimension_numbers"].rhs_spec[0]]
            # The gradient of a strided convolution is dilated, and skips the zeros in between.
            gaps = math.prod(equation.params["lhs_dilation"])
            flops += 2 * results * math.prod(filters) // outputs // gaps
        elif inner := equation.params.get("jaxpr"):
            flops += equation.params.get("length", 1) * count_products(inner)
    return flops


def count_step(workload: Workload) -> int:
    import jax
    from engine_jax import JaxOps
    from jax.interpreters import partial_eval

    gradient = jax.value_and_grad(lambda p, *batch: workload.loss(JaxOps(), p, *batch))
    program = jax.make_jaxpr(gradient)(workload.parameters, *workload.batch).jaxpr
    return count_products(partial_eval.dce_jaxpr(program, [True] * len(program.outvars))[0])
