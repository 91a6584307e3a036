"""The operands of the functions that are timed alone. Each engine has them in its `ALGORITHMS`."""

import numpy as np
from ops import Array
from workloads import Values

LINES = (64, 50_000)
TOP = 50
SIZES = (64, 512, 2048)


def make_operands(name: str, size: int) -> tuple[tuple[Array, ...], Array]:
    """The function's operands, and a weight for each entry of its result."""
    values = Values()
    if name == "solve":
        # The rows are out of order, so that there is pivoting to do.
        matrix = values.normal(size, size, scale=size**-0.5) + 2 * np.eye(size, dtype=np.float32)
        return (values.random.permutation(matrix), values.normal(size)), values.normal(size)
    if name == "cholesky":
        root = values.normal(size, size, scale=size**-0.5)
        return (root @ root.T + np.eye(size, dtype=np.float32),), values.normal(size, size)
    return (values.normal(*LINES),), values.normal(LINES[0], TOP if name == "top_k" else LINES[1])
