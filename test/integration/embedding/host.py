"""Calls a function that is exported for all sizes, as a careful C program would."""

import ctypes
import itertools
from pathlib import Path

import numpy as np

from support import command

COUNTER = Path(__file__).parent / "Inputs/allocations.c"
DTYPES = {b"f32": np.float32, b"f64": np.float64, b"i32": np.int32, b"i64": np.int64}
IN, OUT = 1, 2
SIZE_MAX = 2**64 - 1
# Around each buffer. It leaves that aligned to no more than an element.
MARGIN, FILLING = 264, 0xFF


class Context(ctypes.Structure):
    _fields_ = (
        ("threads", ctypes.c_int),
        ("parallel_for", ctypes.c_void_p),
        ("pool", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_size", ctypes.c_size_t),
        ("message", ctypes.c_void_p),
        ("message_size", ctypes.c_size_t),
    )


class BufferInfo(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
        ("rank", ctypes.c_int),
        ("direction", ctypes.c_int),
        ("is_parameter", ctypes.c_int),
    )


class CallError(Exception):
    pass


def pointers(arrays):
    return (ctypes.c_void_p * len(arrays))(*(x.ctypes.data if x.size else None for x in arrays))


class Function:
    """The function `name` of the object file at `path`."""

    def __init__(self, path, name):
        shared = Path(path).resolve().with_suffix(".so")
        wraps = "-Wl,--wrap=malloc,--wrap=aligned_alloc"
        command("cc", "-shared", "-fPIC", wraps, path, COUNTER, "-lm", "-o", shared)
        self.library, self.name = ctypes.CDLL(shared), name
        table = ctypes.pointer(BufferInfo.in_dll(self.library, f"{name}_buffers"))
        self.buffers = list(itertools.takewhile(lambda info: info.name, table))
        # What the last call allocated.
        self.allocations = None

    def invoke(self, suffix, extents, *arguments, **fields):
        message = ctypes.create_string_buffer(1024)
        context = Context(message=ctypes.addressof(message), message_size=len(message), **fields)
        function = self.library[self.name + suffix]
        if code := function(*map(ctypes.c_int64, extents), *arguments, ctypes.byref(context)):
            raise CallError(f"{code}: {message.value.decode()}")

    def workspace_size(self, extents, threads):
        function = self.library[f"{self.name}_workspace_size"]
        function.restype = ctypes.c_size_t
        return function(*map(ctypes.c_int64, extents), threads)

    def shape(self, extents, buffer):
        shape, size = (ctypes.c_int64 * 16)(), ctypes.c_size_t()
        self.invoke("_shape", extents, buffer, shape, ctypes.byref(size))
        return tuple(shape[: self.buffers[buffer].rank]), size.value

    def __call__(self, extents, *arguments, threads=1):
        """Returns the buffers that are written, having checked that nothing beside them was."""
        rooms, arrays = [], []

        def allocate(size):
            rooms.append(np.full(size + 2 * MARGIN, FILLING, np.uint8))
            return rooms[-1][MARGIN:-MARGIN]

        for position, info in enumerate(self.buffers):
            shape, size = self.shape(extents, position)
            arrays.append(allocate(size).view(DTYPES[info.type]).reshape(shape))
            if info.direction & IN:
                assert shape == np.shape(arguments[position])
                arrays[-1][...] = arguments[position]
        workspace = allocate(self.workspace_size(extents, threads))
        fields = {"workspace": workspace.ctypes.data, "workspace_size": workspace.size}

        counter = ctypes.c_int.in_dll(self.library, "allocations")
        counter.value = 0
        self.invoke("_call", extents, pointers(arrays), threads=threads, **fields)
        self.allocations = counter.value
        for room in rooms:
            assert (room[:MARGIN] == FILLING).all() and (room[-MARGIN:] == FILLING).all()
        return [x for x, info in zip(arrays, self.buffers, strict=True) if info.direction & OUT]
