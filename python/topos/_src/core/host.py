"""Element types, and the caller's data as NumPy arrays."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from topos import _core

DType: TypeAlias = np.dtype[Any]
# Under `jit(f, dynamic=...)`, an entry may be an `Extent`.
Shape: TypeAlias = tuple[int, ...]
HostArray: TypeAlias = NDArray[Any]
Scalar: TypeAlias = bool | int | float | np.generic

bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
BOOL: DType = np.dtype(np.bool_)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == bfloat16


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def widened(dtype: DType) -> DType:
    """The float type in which values of `dtype` are accumulated."""
    return F64 if dtype == F64 else F32


def is_data(value: object) -> bool:
    return isinstance(value, Scalar | np.ndarray) or hasattr(value, "__dlpack__")


def to_host(value: Any) -> HostArray:
    """Views `value` as an array, without a copy where it has the host's byte order."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass `array.filled(value)`")
    if isinstance(value, int) and not isinstance(value, bool):
        return np.asarray(value, I64)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    array = np.asarray(value)
    if not (array.dtype.kind in "biu" or is_float(array.dtype)) or array.itemsize > 8:
        found = f"an array of {array.dtype}" if array is value else f"{type(value).__name__}"
        raise TypeError(f"expected booleans, integers or floats of up to 64 bits, not {found}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_dlpack(tensor: Any) -> HostArray:
    # PyTorch may keep a negation as a flag, which DLPack does not carry.
    if hasattr(tensor, "resolve_neg"):
        tensor = tensor.resolve_neg()
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # The protocol's way to tell a producer from before version 1.
        capsule = tensor.__dlpack__()
    return _core.view_dlpack(capsule)


def describe(value: Any) -> str:
    """Such as "float32 (2, 3)"."""
    return f"{value.dtype} {value.shape}"
