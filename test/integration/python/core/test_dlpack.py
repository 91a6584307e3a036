"""Tensors of other libraries, which have the DLPack protocol and need nothing else."""

import ctypes
import gc
import weakref

import jax.numpy as jnp
import numpy as np
import pytest

import topos
from support import DTYPES, bfloat16
from support.package import assert_same
from topos._src.core.host import to_host

BFLOAT, CUDA, CUDA_HOST = 4, 2, 3


class Head(ctypes.Structure):
    """The start of dlpack.h's DLManagedTensorVersioned."""

    _fields_ = (
        ("version_context_deleter_flags", ctypes.c_uint64 * 4),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer:
    """Exports a NumPy array, with `fields` of the capsule changed."""

    def __init__(self, array, **fields):
        self.array, self.fields = array, fields
        if array.dtype == bfloat16:
            self.array, self.fields["code"] = array.view(np.uint16), BFLOAT

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        head = Head.from_address(get_pointer(capsule, b"dltensor_versioned"))
        for name, value in self.fields.items():
            setattr(head, name, value)
        return capsule


class TorchTensor(Producer):
    """PyTorch refuses to export what requires grad, but drops its flag of a pending negation."""

    def __init__(self, array, requires_grad=False, negated=False):
        super().__init__(array)
        self.values, self.requires_grad, self.negated = array, requires_grad, negated
        self.dtype = f"torch.{array.dtype}"

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("it requires grad")
        return super().__dlpack__(**options)

    def __array__(self, dtype=None, copy=None):
        return self.values

    def resolve_neg(self):
        return TorchTensor(-self.values, self.requires_grad) if self.negated else self


class FirstProducer:
    """From before the protocol had versions."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


double = topos.jit(lambda x: x + x, donate=0)
sixteen_and_32 = pytest.mark.parametrize("dtype", [bfloat16, np.float32], ids=["bf16", "f32"])


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_every_type_and_layout_is_viewed_in_place(dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for array in (x, x.T, x[1, ::-1, 1::2], x[1, 1, 1, ...], x[:0]):
        view = to_host(Producer(array))
        assert_same(view, array)
        assert type(view) is np.ndarray and view.flags.writeable
        assert array.size == 0 or np.shares_memory(view, array)


def test_a_view_keeps_the_memory_for_as_long_as_it_lives():
    array = np.ones(3)
    memory, view = weakref.ref(array), to_host(Producer(array))
    del array
    gc.collect()
    assert memory() is not None
    del view
    assert memory() is None


def test_bf16_of_another_library_by_the_protocol_alone():
    assert_same(
        double(FirstProducer(jnp.arange(3, dtype="bfloat16"))), np.array([0, 2, 4], bfloat16)
    )


@sixteen_and_32
def test_a_donated_tensor_is_updated_in_place(dtype):
    x = np.ones(2, dtype)
    double(TorchTensor(x))
    assert x.tolist() == [2, 2]


@sixteen_and_32
def test_a_tensor_that_requires_grad_is_refused(dtype):
    x = np.ones(2, dtype)
    with pytest.raises(BufferError, match="requires grad"):
        double(TorchTensor(x, requires_grad=True))
    assert x.tolist() == [1, 1]


@sixteen_and_32
def test_a_pending_negation_counts(dtype):
    assert double(TorchTensor(np.ones(2, dtype), negated=True)).tolist() == [-2, -2]


@sixteen_and_32
def test_a_read_only_tensor_is_never_written(dtype):
    x = np.ones(2, dtype)
    x.flags.writeable = False
    assert double(Producer(x)).tolist() == [2, 2] and x.tolist() == [1, 1]


def test_a_tensor_that_cannot_say_if_it_is_read_only_is_never_written():
    x = np.ones(2)
    assert double(FirstProducer(x)).tolist() == [2, 2] and x.tolist() == [1, 1]


@sixteen_and_32
def test_only_memory_that_the_cpu_can_read_is_taken(dtype):
    x = np.ones(2, dtype)
    assert_same(to_host(Producer(x, device=CUDA_HOST)), x)
    with pytest.raises(BufferError, match="copy it to the CPU"):
        double(Producer(x, device=CUDA))
    with pytest.raises(BufferError, match="no memory"):
        double(Producer(x, data=None))


def test_a_type_that_we_lack_is_refused():
    with pytest.raises(TypeError, match="type code 5 and 64 bits"):
        double(Producer(np.ones(2, np.complex64)))
