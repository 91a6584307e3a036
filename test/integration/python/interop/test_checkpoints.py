"""Checkpoints as others ship them, read by `restore` and by the tools, and what `save` leaves."""

import ctypes
import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import topos
from support import DTYPES, ToolError, tool
from support.package import assert_same
from topos import nn, optim

A, B = np.float32([1, 2, 3]), np.float32([10, 20, 30])
INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def module_of(*names):
    arguments = (f'%{i}: tensor<3xf32> {{topos.parameter = "{n}"}}' for i, n in enumerate(names))
    values, types = ", ".join(f"%{i}" for i in range(len(names))), ["tensor<3xf32>"] * len(names)
    return f"""func.func @f({", ".join(arguments)}) -> ({", ".join(types)}) {{
      return {values} : {", ".join(types)}
    }}"""


def run_tool(path, *names):
    flags = ["--engine=interpreter", f"--parameters={path}"]
    return tool("topos-run", "-", *flags, stdin=module_of(*names)).split()


def write_index(path=INDEX, **shards):
    Path(path).write_text(json.dumps({"metadata": {"total_size": 24}, "weight_map": shards}))


def single(name="model.safetensors"):
    save_file({"a": A, "b": B}, name, {"format": "pt"})
    Path("config.json").write_text("{}")
    return "."


def sharded():
    save_file({"a": A}, FIRST)
    save_file({"b": B}, SECOND)
    write_index(a=FIRST, b=SECOND)
    return "."


def by_index():
    sharded()
    Path(INDEX).write_text(Path(INDEX).read_text(), encoding="utf-8-sig")
    return INDEX


def hub_cache():
    sharded()
    os.makedirs("snapshots/abc")
    os.mkdir("blobs")
    for blob, name in enumerate((INDEX, FIRST, SECOND)):
        os.rename(name, f"blobs/{blob}")
        os.symlink(f"../../blobs/{blob}", f"snapshots/abc/{name}")
    return "snapshots/abc"


def one_file_with_an_index():
    write_index(a="model.safetensors", b="model.safetensors")
    return single()


def beside_other_weights():
    for name in ("consolidated.safetensors", "model.fp16.safetensors"):
        save_file({"a": B, "b": A}, name)
    Path("pytorch_model.bin").touch()
    return sharded()


def of_another_name():
    Path("._adapter_model.safetensors").write_text("macOS leaves such files")
    return single("adapter_model.safetensors")


@pytest.mark.parametrize(
    "layout",
    [
        single,
        sharded,
        by_index,
        hub_cache,
        one_file_with_an_index,
        beside_other_weights,
        of_another_name,
    ],
)
def test_layouts(layout):
    path = layout()
    assert_same(topos.restore(path), {"a": A, "b": B})
    assert_same(topos.restore(Path(path), {"a": B, "b": A}), {"a": A, "b": B})
    assert run_tool(path, "b", "a") == ["3xf32=10,20,30", "3xf32=1,2,3"]


def pickled():
    Path("pytorch_model.bin").write_bytes(pickle.dumps({"a": A}, 2))
    return "pytorch_model.bin"


WRONG_LAYOUTS = {
    "several checkpoints.*'x.safetensors', 'y.safetensors'": lambda: (
        single("x.safetensors") and single("y.safetensors")
    ),
    "several checkpoints.*index.json": lambda: sharded() and single(),
    f"the shard '{FIRST}', but no index": lambda: sharded() and os.remove(INDEX),
    "'pytorch_model.bin' looks like a pickle.*save_file": lambda: pickled() and ".",
    "not a safetensors file, and looks like a pickle": pickled,
    "neither a .safetensors file nor an index": lambda: ".",
    "no 'weight_map'": lambda: single() and "config.json",
    "the index is not JSON": lambda: Path(INDEX).touch(),
    "must be a file in the index's folder": lambda: write_index(a="../a", b="../a"),
    f"{FIRST}' has no entry 'b'": lambda: sharded() and write_index(a=FIRST, b=FIRST),
}


@pytest.mark.parametrize("message", WRONG_LAYOUTS)
def test_wrong_layouts(message):
    path = WRONG_LAYOUTS[message]() or "."
    with pytest.raises(ValueError, match=message):
        topos.restore(path)
    with pytest.raises(ToolError, match=message):
        run_tool(path, "a", "b")


def test_a_missing_shard_matters_once_it_is_wanted():
    folder = hub_cache()
    os.remove("blobs/2")
    assert_same(topos.restore(folder, {"a": B}, strict=False), [A])
    message = f"'b' in the shard '{folder}/{SECOND}', which is missing"
    with pytest.raises(FileNotFoundError, match=message):
        topos.restore(folder)
    with pytest.raises(ToolError, match=message):
        run_tool(folder, "b")


def test_a_type_that_we_lack_matters_once_it_is_wanted():
    entries = {
        "a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]},
        "q": {"dtype": "F8_E4M3", "shape": [3], "data_offsets": [12, 15]},
        "flags": {"dtype": "BOOL", "shape": [2], "data_offsets": [15, 17]},
    }
    header = json.dumps(entries).encode()
    Path("f").write_bytes(struct.pack("<Q", len(header)) + header + A.tobytes() + b"...\0\2")
    restored = topos.restore("f", {"a": B, "flags": np.ones(2, bool)}, strict=False)
    assert restored["a"].tolist() == [1, 2, 3] and restored["flags"].tobytes() == b"\0\1"
    with pytest.raises(ValueError, match="'q' is extra"):
        topos.restore("f", {"a": B})
    for like in (None, {"q": B}):
        with pytest.raises(ValueError, match="'q' has the unsupported type 'F8_E4M3'"):
            topos.restore("f", like, strict=False)


def test_the_safetensors_library_reads_what_is_saved():
    tree = {name: np.arange(6).reshape(2, 3).T.astype(dtype) for name, dtype in DTYPES.items()}
    tree |= {"empty": np.ones((0, 2)), "scalar": np.array(3), 'a "\n\0é': A}
    for name in ("f", "-"):
        topos.save(name, tree)
        assert_same(load_file(name), tree)
        assert_same(topos.restore(name), tree)
    with pytest.raises(ValueError, match="UTF-8"):
        topos.save("f", {"\udc80": A})
    topos.save("\udc80", A)
    assert_same(topos.restore("\udc80", B), A)


class Tied(nn.Module):
    def __init__(self, first, second):
        self.embed, self.head = first, [second]


@pytest.mark.parametrize("tree", [Tied(A, A), {"embed": A, "head": [A]}], ids=["module", "dict"])
def test_a_tied_weight_loads_under_either_name(tree):
    topos.save("f", tree)
    assert list(load_file("f")) == ["embed"]
    assert run_tool("f", "head.0", "embed") == ["3xf32=1,2,3"] * 2
    tied = topos.restore("f", Tied(B, B))
    assert tied.embed is tied.head[0]
    assert_same(topos.restore("f", Tied(B, B + 1)).head, [A])


def test_topos_compile_builds_in_a_tied_weight(tmp_path):
    topos.save("model.safetensors", {"a": A, "b": A})
    tool("topos-compile", "-", "--parameters=.", "-o", "m.so", stdin=module_of("b"))
    weight = np.zeros(3, np.float32)
    assert ctypes.CDLL(tmp_path / "m.so").f_init((ctypes.c_void_p * 2)(weight.ctypes.data)) == 0
    assert_same(weight, A)


def test_untied_weights_do_not_fit_a_tied_module():
    topos.save("f", Tied(A, B))
    with pytest.raises(ValueError, match=r"'head\.0' is extra"):
        topos.restore("f", Tied(A, A))


def test_a_state_without_remainders_gets_zeros():
    def state(**moments):
        return optim.State(np.array(7), {"mean": {"w": A, "v": A}, **moments})

    full = state(remainder={"w": B, "v": B})
    topos.save("f", {"old": state(), "new": full})
    restored = topos.restore("f", {"old": full, "new": full})
    assert_same(restored["old"], state(remainder={"w": 0 * B, "v": 0 * B}))
    assert_same(restored["new"], full)

    topos.save("f", state(remainder={"w": B}))
    with pytest.raises(ValueError, match=r"'moments\.remainder\.v' is missing"):
        topos.restore("f", full)
    topos.save("f", state())
    with pytest.raises(ValueError, match=r"'moments\.remainder\.v' is missing"):
        topos.restore("f", full._asdict())


def test_a_killed_save_leaves_the_earlier_file_and_no_other():
    topos.save("f", A)
    # The signal of a file size limit ends the process in the middle of the write.
    script = """if True:
        import resource, signal, numpy as np, topos
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        topos.save("f", np.zeros(10000))"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGXFSZ
    assert os.listdir() == ["f"]
    assert_same(topos.restore("f", B), A)


def test_save_writes_through_a_link_to_a_new_file():
    os.symlink("run.safetensors", "latest")
    topos.save("latest", A)
    assert os.path.islink("latest")
    assert_same(load_file("run.safetensors"), [A])


def test_save_copies_one_array_at_most():
    tree = [np.ones((256, 256)).T for _ in range(8)]
    tracemalloc.start()
    topos.save("f", tree)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 2 * tree[0].nbytes
