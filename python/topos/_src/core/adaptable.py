"""Arrays of Python floats, which like those take the float type that they meet."""

from typing import Any

import numpy as np

from topos._src.core.host import is_float


class AdaptableArray(np.ndarray[Any, Any]):
    """What `where` makes of two numbers outside a trace."""

    def astype(self, *args: Any, **options: Any) -> Any:
        return np.asarray(self).astype(*args, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(x, "__array_ufunc__") and not isinstance(x, np.ndarray) for x in inputs):
            return NotImplemented
        met = [x.dtype for x in inputs if type(x) is np.ndarray and is_float(x.dtype)]
        dtype = met[0] if met and method == "__call__" else None
        plain = [np.asarray(x, dtype) if isinstance(x, AdaptableArray) else x for x in inputs]
        if "out" in options:
            options["out"] = tuple(x if x is None else np.asarray(x) for x in options["out"])
        return getattr(ufunc, method)(*plain, **options)
