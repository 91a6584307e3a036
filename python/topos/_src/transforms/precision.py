"""Computing in 16 bits, with parameters that stay in float32."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.host import F32, bfloat16, is_float
from topos._src.core.tracing import lift
from topos._src.numpy.promotion import cast
from topos._src.transforms.module import module_mask


def mixed_precision(
    function: Callable[..., Any], dtype: DTypeLike = bfloat16
) -> Callable[..., Any]:
    """`function`, with its float32 arrays rounded to `dtype` and its results widened again.

    Gradients with respect to the arguments are float32. The buffers of modules are not rounded,
    and an argument that `function` returns, as a model's parameters, comes back as it was given.
    """
    narrow = np.dtype(dtype)
    if not is_float(narrow) or narrow.itemsize != 2:
        raise ValueError(f"mixed precision computes in bfloat16 or float16, not in {narrow}")

    def has_dtype(leaf: Any, wanted: np.dtype[Any]) -> bool:
        # A traced Python number takes the type of the array that it meets.
        return hasattr(leaf, "dtype") and leaf.dtype == wanted and not getattr(leaf, "weak", False)

    convert = operation(lambda leaf, wanted: cast(lift(leaf), wanted))

    @functools.wraps(function)
    def mixed(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        rounded = [
            convert(leaf, narrow) if is_parameter is not False and has_dtype(leaf, F32) else leaf
            for leaf, is_parameter in zip(leaves, module_mask((args, kwargs)), strict=True)
        ]
        given = {id(new): old for new, old in zip(rounded, leaves, strict=True)}

        def restore(leaf: Any) -> Any:
            if id(leaf) in given:
                return given[id(leaf)]
            return convert(leaf, F32) if has_dtype(leaf, narrow) else leaf

        arguments: Any = structure.unflatten(rounded)
        return trees.map(restore, function(*arguments[0], **arguments[1]))

    return mixed
