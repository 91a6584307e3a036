"""Exports a JAX function as StableHLO, with the derivatives that lowering would drop."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func as func_dialect
from jax.interpreters import mlir

Function = Callable[..., Any]

# JAX's annotations lack most of what these two can do.
func: Any = func_dialect
call_p: Any = Primitive("call_with_rule")


def keep(f: Function) -> Function:
    """`f` for use under `export`, where it keeps JAX's own derivative as a custom rule.

    It takes arrays, which must include all that it depends on, and returns one of floats.
    """
    return lambda *arguments: call_p.bind(*map(jnp.asarray, arguments), f=f)


def export(f: Function, *arguments: Any) -> str:
    """The module whose `@main` is `f`, on arguments like these."""
    return jax.jit(f, keep_unused=True).lower(*arguments).as_text()


def is_float(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.floating))


def infer_result(*arguments: Any, f: Function) -> Any:
    result = jax.eval_shape(f, *arguments)
    return jax.core.ShapedArray(result.shape, result.dtype)


def define(
    context: Any, name: str, f: Function, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Any:
    """Adds `f` to the module as a private function."""
    module = context.module_context
    types = [[mlir.aval_to_ir_type(module, value) for value in side] for side in (inputs, outputs)]
    function = func.FuncOp(name, ir.FunctionType.get(*types), visibility="private", ip=module.ip)
    module.symbol_table.insert(function)
    with ir.InsertionPoint(function.add_entry_block()):
        inner = context.replace(primitive=None, avals_in=inputs, avals_out=outputs)
        func.ReturnOp(mlir.lower_fun(f)(inner, *function.arguments))
    return function


def lower_call(context: Any, *operands: Any, f: Function) -> Any:
    def rule(*values: Any) -> list[Any]:
        *arguments, _, seed = values
        cotangents = jax.vjp(f, *arguments)[1](seed)
        return [dx for x, dx in zip(arguments, cotangents, strict=True) if is_float(x)]

    inputs, outputs = list(context.avals_in), list(context.avals_out)
    floats = list(filter(is_float, inputs))
    kept = define(context, "kept", lambda *arguments: [f(*arguments)], inputs, outputs)
    pullback = define(context, "rule", rule, inputs + 2 * outputs, floats)
    kept.attributes["topos.custom_vjp"] = ir.FlatSymbolRefAttr.get(pullback.sym_name.value)
    kept.attributes["no_inline"] = ir.UnitAttr.get()
    return func.CallOp(kept, list(operands)).results


call_p.def_abstract_eval(infer_result)
mlir.register_lowering(call_p, lower_call)
