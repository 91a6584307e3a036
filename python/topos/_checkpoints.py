"""Trees of arrays as safetensors files."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from topos import _trees
from topos._host import HostArray, Scalar, describe, to_host
from topos._trees import Tree

# The metadata entry that maps each name of a tied array, but its first, to that first name.
_TIES = "topos.ties"


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which then takes the place of `path` whole or not at all."""
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        mode = draft.stat().st_mode
        yield draft
        draft.chmod(mode)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except (OSError, safetensors.SafetensorError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        kind = type(error) if isinstance(error, OSError) else OSError
        raise kind(f"cannot write {path}: {reason}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _check_path(name: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} takes the file's path first, not a {type(path).__name__}")


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Writes the arrays of `tree`, such as `{"model": model, "state": state}`, by their names.

    An earlier file stays as it was unless the new one is complete. An array that is in the tree
    twice is written once. A kill can leave a hidden `.tmp` file beside it, which is safe to delete.
    """
    _check_path("save", path)
    arrays: dict[str, HostArray] = {}
    ties: dict[str, str] = {}
    first_names: dict[int, str] = {}
    for name, leaf in _trees.named_leaves(tree).items():
        first = name if isinstance(leaf, Scalar) else first_names.setdefault(id(leaf), name)
        if first != name:
            ties[name] = first
            continue
        try:
            arrays[name] = np.require(to_host(leaf), requirements="C")
        except TypeError as error:
            raise TypeError(f"cannot save {name!r}: {error}") from None
    if "__metadata__" in arrays:
        raise ValueError("safetensors reserves the name '__metadata__'")
    with _replacing(Path(path)) as draft:
        safetensors.numpy.save_file(arrays, draft, {_TIES: json.dumps(ties)} if ties else None)


def _read(path: str | os.PathLike[str]) -> dict[str, HostArray]:
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            arrays = {name: _aligned(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
            ties = json.loads((file.metadata() or {}).get(_TIES, "{}"))
        return arrays | {name: arrays[first] for name, first in ties.items()}
    except (
        safetensors.SafetensorError,
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"cannot read {os.fspath(path)} as safetensors: {error}") from None


def _aligned(array: HostArray) -> HostArray:
    """A writable copy that starts at a cache line, where vector code runs fastest."""
    storage = np.empty(array.nbytes + 63, np.uint8)
    start = -storage.ctypes.data % 64
    copy = storage[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def restore(path: str | os.PathLike[str], like: Tree = None, *, strict: bool = True) -> Tree:
    """Reads a file into a new tree with the structure, shapes and types of `like`.

    Each entry that is missing, extra or misshapen is named in the error; without `strict`, extra
    ones are ignored. Without `like`, it returns all entries in a dict.
    """
    _check_path("restore", path)
    stored = _read(path)
    if like is None:
        return stored
    wanted = _trees.named_leaves(like)
    faults = [f"{name!r} is missing" for name in wanted if name not in stored]
    faults += [f"{name!r} is extra" for name in stored if strict and name not in wanted]
    for name in [name for name in wanted if name in stored]:
        found, expected = describe(stored[name]), describe(to_host(wanted[name]))
        if found != expected:
            faults.append(f"{name!r} is {found}, not {expected}")
    if faults:
        raise ValueError(f"{os.fspath(path)} does not fit: " + "; ".join(faults))

    def as_leaf(name: str, model: Any) -> Any:
        return type(model)(stored[name][()]) if isinstance(model, Scalar) else stored[name]

    return _trees.flatten(like)[1].unflatten(as_leaf(*entry) for entry in wanted.items())
