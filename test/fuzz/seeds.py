"""Writes each harness's first inputs to FOLDER/HARNESS: `python -m fuzz.seeds FOLDER`."""

import hashlib
import io
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from support import DTYPES, SOURCE

ARRAYS = {name: np.arange(6).reshape(2, 3).astype(dtype) for name, dtype in DTYPES.items()}


def npy_files() -> Iterator[bytes]:
    for position, array in enumerate(ARRAYS.values()):
        for variant in (array, array.T, array[0, 0, ...], array.view(array.dtype.newbyteorder())):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, variant, version=(1 + position % 3, 0))
            yield stream.getvalue()
    header = rb"{u'descr': ('\x3c' '1f', ()), '''shape''': (0x1L,), 'fortran_order': True} # end"
    yield b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(4)


def checkpoints_of_one_weight() -> Iterator[bytes]:
    weight = np.arange(3, dtype=np.uint8)
    yield from (safetensors.numpy.save({name: weight, "\n": weight}) for name in ("w", "model.w"))
    yield safetensors.numpy.save({"😀": weight}, metadata={"topos.ties": r'{"w":"\ud83d\ude00"}'})


def safetensors_files() -> Iterator[bytes]:
    yield (SOURCE / "test/integration/python/Inputs/checkpoint-0.1.safetensors").read_bytes()
    for name, array in ARRAYS.items():
        yield safetensors.numpy.save({name: array, "é": array[0]}, metadata={"format": "pt"})


def inline_values() -> Iterator[bytes]:
    for name in [*DTYPES, "index"]:
        for values in ("1", "0,1", "true,false", "-128,+127", "nan,-inf", "0x1p-14,6.5e-3"):
            yield f"1x2x{name}={values}".encode()


def modules() -> Iterator[bytes]:
    """The dialect's own tests, a function at a time."""
    for path in sorted((SOURCE / "test/lit/Dialect").rglob("*.mlir")):
        for case in path.read_text().split("// -----"):
            text = re.sub(r"(?m)^\s*//.*\n", "", case)
            yield from (part.encode() for part in re.split(r"(?m)^(?=func\.func)", text))


def modules_and_aliases() -> Iterator[bytes]:
    yield from modules()
    yield b"#a = affine_map<(d0) -> (-d0 mod 2)>\n#b = [#a, #a]\n!t = tuple<f32>\n"


SEEDS = {
    "InlineValue": inline_values,
    "Limits": modules_and_aliases,
    "Loader": checkpoints_of_one_weight,
    "Module": modules,
    "Npy": npy_files,
    "Safetensors": safetensors_files,
}

if __name__ == "__main__":
    for harness, make_seeds in SEEDS.items():
        corpus = Path(sys.argv[1], harness)
        corpus.mkdir(parents=True, exist_ok=True)
        for seed in make_seeds():
            # libFuzzer's own way to name an input.
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
