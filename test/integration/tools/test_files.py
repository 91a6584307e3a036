"""The files that users bring to topos-run, and those that it writes."""

import io
import json
import os
import resource
import stat
import struct
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from support import BUILD, DTYPES, ToolError, bytecode, run, tensor_type, tool

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
PRINTED = "2x3xf32=0,1,2,3,4,5\n"
LINEAR = """
func.func @main(%w: tensor<2x3xf32> {topos.parameter = "layer.wëights"}, %x: tensor<2x3xf32>,
                %b: tensor<2x3xf32> {topos.parameter = "bias"}) -> tensor<2x3xf32> {
  %0 = topos.mul %w, %x : tensor<2x3xf32>
  %1 = topos.add %0, %b : tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def identity(*values):
    types = ", ".join(map(tensor_type, values))
    arguments = ", ".join(f"%{i}: {tensor_type(value)}" for i, value in enumerate(values))
    names = ", ".join(f"%{i}" for i in range(len(values)))
    return f"func.func @main({arguments}) -> ({types}) {{ return {names} : {types} }}"


def interpret(module, *flags, **options):
    return tool("topos-run", "-", "--engine=interpreter", *flags, stdin=module, **options)


def feed(tmp_path, contents):
    (tmp_path / "x.npy").write_bytes(contents)
    return interpret(identity(MATRIX), "--input=x.npy")


def npy(array, save=np.lib.format.write_array, **options):
    stream = io.BytesIO()
    save(stream, array, **options)
    return stream.getvalue()


def npy_with_header(header, data=MATRIX.data):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + bytes(data)


def header(shape):
    return f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
def test_every_type_and_layout_comes_back_the_same(engine):
    rng = np.random.default_rng(0)
    values = [np.float32(2.5), np.array([7]), np.zeros((1,) * 16, np.int8)]
    for dtype in DTYPES.values():
        array = (rng.integers(0, 100, (2, 3, 4)) * (rng.random((2, 3, 4)) < 0.7)).astype(dtype)
        values += [array, np.asfortranarray(array)]
    results = run(identity(*values), *values, engine=engine)
    for result, value in zip(results, values, strict=True):
        np.testing.assert_array_equal(result, value, strict=True)


@pytest.mark.parametrize(
    "contents",
    [
        npy(MATRIX, version=(2, 0)),
        npy(MATRIX, version=(3, 0)),
        npy(MATRIX.astype(">f4")),
        npy(np.asfortranarray(MATRIX.astype(">f4"))),
        npy(MATRIX) + npy(MATRIX + 1),
        npy_with_header('{"shape":(2L,3L),"fortran_order":False,"descr":"=f4"}'),
    ],
    ids=[
        "version 2",
        "version 3",
        "big-endian",
        "big-endian Fortran",
        "two arrays",
        "other writers",
    ],
)
def test_npy_variants(tmp_path, contents):
    assert feed(tmp_path, contents) == PRINTED


WRONG_NPY = {
    "it is empty": b"",
    "not a .npy file": b"0,1,2\n3,4,5\n",
    "zip archive": npy(MATRIX, np.savez),
    "version is 9": b"\x93NUMPY\x09" + npy(MATRIX)[7:],
    "ends inside its header": npy(MATRIX)[:40],
    "24 bytes, but the data has 23": npy(MATRIX)[:-1],
    "4000000000000 bytes, but the data has 24": npy_with_header(header((10**6, 10**6))),
    "too large": npy_with_header(header((2**62, 4))),
    "negative": npy_with_header(header((2, -3))),
    "malformed at '-3": npy_with_header(header("(2, --3)")),
    "malformed at '\\(": npy_with_header("(" * 60_000),
    "not a tuple of integers": npy_with_header(header(6)),
    "rank 17": npy_with_header(header((1,) * 17)),
    "lacks one of": npy_with_header("{'descr': '<f4'}"),
    "malformed": npy_with_header("{'descr' '<f4'}"),
    "'<c8' is not": npy(MATRIX.astype(np.complex64)),
    "'.O' is not": npy(MATRIX.astype(object)),
    "records": npy(np.zeros(2, [("a", "f4")])),
    "must be 2x3xf32, but got 3x2xf32": npy(MATRIX.T),
    r"2x3xf32, but got 2x3xf64; .* \.astype\(numpy.float32\)": npy(MATRIX.astype(float)),
}


@pytest.mark.parametrize("message", WRONG_NPY)
def test_wrong_npy(tmp_path, message):
    with pytest.raises(ToolError, match=message):
        feed(tmp_path, WRONG_NPY[message])


def test_numpy_s_default_integers_are_named():
    np.save("x.npy", np.arange(3))
    with pytest.raises(ToolError, match=r"3xi32, but got 3xi64; .* \.astype\(numpy.int32\)"):
        interpret(identity(np.zeros(3, np.int32)), "--input=x.npy")


def test_input_names(tmp_path):
    np.save("lr=0.1 é.npy", MATRIX)
    assert interpret(identity(MATRIX), "--input=lr=0.1 é.npy") == PRINTED
    with pytest.raises(ToolError, match=r"cannot read 'lr=0\.2\.npy': No such file"):
        interpret(identity(MATRIX), "--input=lr=0.2.npy")
    with pytest.raises(ToolError, match="Is a directory"):
        interpret(identity(MATRIX), f"--input={tmp_path}")


def safetensors(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def weights(dtype="F32", shape=(2, 3), offsets=(0, 24)):
    return {"layer.wëights": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}


def test_parameters_are_bound_by_name():
    unused = np.ones(2, np.complex64)
    entries = {"bias": MATRIX * 100, "unused": unused, "layer.wëights": MATRIX}
    save_file(entries, "p.safetensors", metadata={"format": "pt", "note": '[[{"\\'})
    printed = interpret(LINEAR, "--parameters=p.safetensors", "--input=2x3xf32=2")
    assert printed == "2x3xf32=0,102,204,306,408,510\n"


WRONG_SAFETENSORS = {
    "not a safetensors file": npy(MATRIX),
    "torch.save": npy(MATRIX, np.savez),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "claims 1099511627776 bytes": struct.pack("<Q", 2**40) + b"{}",
    "not JSON": safetensors('{"a":'),
    "nests too deeply": safetensors('{"a":' + "[" * 100_000),
    "needs a dtype, a shape and two offsets": safetensors(weights(offsets=[0])),
    "bytes 0 to 24, but the data has 20": safetensors(weights(), bytes(20)),
    "leave a gap": safetensors(weights(offsets=(4, 28)), bytes(28)),
    "36 bytes, but the data has 24": safetensors(weights(shape=(3, 3)), bytes(24)),
    "negative": safetensors(weights(shape=(-2, -3)), bytes(24)),
    "unsupported type 'F8_E4M3'": safetensors(weights("F8_E4M3"), bytes(24)),
    "no entry 'bias'; the nearest is 'layer": safetensors(weights(), bytes(24)),
}


@pytest.mark.parametrize("message", WRONG_SAFETENSORS)
def test_wrong_safetensors(tmp_path, message):
    (tmp_path / "p").write_bytes(WRONG_SAFETENSORS[message])
    with pytest.raises(ToolError, match=message):
        interpret(LINEAR, "--parameters=p", "--input=2x3xf32=2")


def test_a_parameter_of_another_type_is_named():
    save_file({"bias": MATRIX.astype(np.float16), "layer.wëights": MATRIX}, "p")
    with pytest.raises(ToolError, match=r"2 \('bias'\) of @main must be 2x3xf32, but got 2x3xf16"):
        interpret(LINEAR, "--parameters=p", "--input=2x3xf32=2")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "bytecode"])
def test_source_as_other_systems_save_it(tmp_path, encoding):
    path = tmp_path / "my módel.mlir"
    if encoding == "bytecode":
        tool("topos-opt", "--emit-bytecode", "-o", path, stdin=LINEAR)
    else:
        path.write_text("// A comment\n" + LINEAR, encoding=encoding, newline="\r\n")
    assert tool("topos-opt", path) == tool("topos-opt", stdin=LINEAR)
    inputs = [f"--input=2x3xf32={value}" for value in (2, 3, 4)]
    assert interpret(path.read_bytes(), *inputs) == "2x3xf32=10,10,10,10,10,10\n"


def test_bytecode_with_aligned_weights():
    module = """func.func @main() -> tensor<2xi8> {
      %w = arith.constant dense_resource<w> : tensor<2xi8>
      return %w : tensor<2xi8>
    }
    {-# dialect_resources: {builtin: {w: "0x000400000709"}} #-}"""
    assert tool("topos-run", "-", stdin=bytecode(module)) == "2xi8=7,9\n"


@pytest.mark.parametrize("command", [["topos-opt"], ["topos-run"], ["topos-compile", "-o", "m.o"]])
def test_damaged_bytecode(command):
    stored = bytecode(identity(MATRIX))
    with pytest.raises(ToolError, match=r"^<stdin>: error: the bytecode is damaged"):
        tool(*command, "-", stdin=stored[:-9])


def write_two(first, second, **options):
    inputs = ["--input=2x3xf32=1", "--input=1000xf32=2"]
    module = identity(MATRIX, np.zeros(1000, np.float32))
    interpret(module, *inputs, f"--output={first}", f"--output={second}", **options)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(
    ("second", "limit", "message"),
    [
        ("missing/b.npy", None, "cannot write 'missing/b.npy': No such file"),
        (".", None, "it is a folder"),
        ("./a.npy", None, "two different outputs"),
        ("b.npy", limit_file_size, "cannot write 'b.npy': File too large"),
    ],
)
def test_outputs_are_written_all_or_none(tmp_path, second, limit, message):
    (tmp_path / "a.npy").write_text("earlier")
    with pytest.raises(ToolError, match=message):
        write_two("a.npy", second, preexec_fn=limit)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.npy": "earlier"}


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(ToolError, match="cannot write '/dev/full': No space left"):
        write_two("a.npy", "/dev/full")
    assert not list(tmp_path.iterdir())


def test_a_kill_leaves_the_earlier_file_and_no_other(tmp_path):
    (tmp_path / "a.npy").write_text("earlier")
    (tmp_path / "m.mlir").write_text(identity(MATRIX, np.zeros(10**6, np.float32)))
    os.mkfifo("pipe")
    flags = ["--input=2x3xf32=1", "--input=1000000xf32=1", "--output=a.npy", "--output=pipe"]
    # The pipe is opened after the other output is written, and is too small for its own.
    command = [BUILD / "bin/topos-run", "m.mlir", *flags]
    with subprocess.Popen(command) as process, open("pipe", "rb"):
        process.kill()
    assert (tmp_path / "a.npy").read_text() == "earlier"
    assert sorted(os.listdir()) == ["a.npy", "m.mlir", "pipe"]


def test_more_outputs_than_open_files():
    def limit_open_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    flags = [f"--input=f32={i}" for i in range(300)]
    module = identity(*[np.float32(0)] * 300)
    interpret(module, *flags, "--output={}.npy", preexec_fn=limit_open_files)
    assert {name: np.load(name) for name in os.listdir()} == {f"{i}.npy": i for i in range(300)}


def test_outputs_keep_links_permissions_and_pipes(tmp_path):
    (tmp_path / "real.npy").touch(0o600)
    os.symlink("real.npy", "link.npy")
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_two("link.npy", "pipe")
        assert np.load(io.BytesIO(pipe.read())).sum() == 2000
    assert np.load("real.npy").sum() == 6
    assert stat.S_IMODE(os.stat("real.npy").st_mode) == 0o600
    assert os.path.islink("link.npy")


def test_a_failed_pass_leaves_the_earlier_output(tmp_path):
    (tmp_path / "out.mlir").write_text("earlier")
    with pytest.raises(ToolError, match="missing"):
        tool("topos-opt", "--topos-autodiff=func=missing", "-o", "out.mlir", stdin=LINEAR)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
