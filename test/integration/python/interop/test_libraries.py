"""Libraries of several functions, and where their weights come from."""

import ctypes
import itertools
import json
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

import topos
from embedding.host import BufferInfo
from support import DTYPES, ToolError, command, tool
from support.package import assert_close, assert_same, normal
from topos import nn, optim

INVALID_CALL, BAD_CHECKPOINT = 3, 5
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic"]
X = normal(5, 3, dtype="f")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Context(ctypes.Structure):
    _fields_ = (
        ("defaults", ctypes.c_void_p * 5),
        ("message", ctypes.c_char_p),
        ("message_size", ctypes.c_size_t),
    )


class Function:
    """An exported function, with buffers that are made from its table and hold junk."""

    def __init__(self, path, name):
        self.library, self.name = ctypes.CDLL(Path(path).resolve()), name
        table = ctypes.cast(self.library[f"{name}_buffers"], ctypes.POINTER(BufferInfo))
        self.buffers, self.parameters = {}, []
        for info in itertools.takewhile(lambda info: info.name, table):
            junk = np.full(info.bytes, 0x55, np.uint8).view(DTYPES[info.type.decode()])
            self.buffers[info.name.decode()] = junk.reshape(info.shape[: info.rank])
            self.parameters += [info.name.decode()] * info.is_parameter

    def has(self, suffix):
        return hasattr(self.library, self.name + suffix)

    def run(self, suffix, *arguments, without=()):
        items = self.buffers.items()
        pointers = [None if name in without else array.ctypes.data for name, array in items]
        array = (ctypes.c_void_p * len(pointers))(*pointers)
        return self.library[self.name + suffix](array, *arguments)

    def init(self):
        assert self.run("_init") == 0
        return self

    def try_to_load(self, path, without=()):
        before = [array.tobytes() for array in self.buffers.values()]
        message = ctypes.create_string_buffer(1000)
        context = Context(message=ctypes.addressof(message), message_size=len(message))
        status = self.run("_load", os.fsencode(path), ctypes.byref(context), without=without)
        assert status == 0 or before == [array.tobytes() for array in self.buffers.values()]
        return status, message.value.decode(errors="replace")

    def load(self, path, without=()):
        assert self.try_to_load(path, without) == (0, "")
        return self

    def refusal(self, path):
        status, message = self.try_to_load(path)
        assert status == BAD_CHECKPOINT and message.startswith(f"cannot load '{path}': ")
        return message

    def __call__(self, **inputs):
        for name, value in inputs.items():
            self.buffers[name][...] = value
        assert self.run("_call", None) == 0
        return self.buffers["result0"]


def predict(model, x):
    return model(x)


def lower(function, *arguments, **options):
    return topos.jit(function, **options).lower(*arguments)


def exported(function, *arguments, path="m.so", embed_weights=False, **options):
    lower(function, *arguments, **options).export(path, name="f", embed_weights=embed_weights)
    return Function(path, "f")


class Normed(nn.Module):
    def __init__(self, seed):
        self.layers = [nn.Linear(3, 4, seed), nn.BatchNorm(4)]
        self.layers[1].running_mean = normal(4, seed=seed, dtype="f")
        self.layers[1].running_var = np.exp(normal(4, seed=seed + 1, dtype="f"))

    def __call__(self, x):
        return self.layers[1](self.layers[0](x))

    def in_numpy(self, x):
        linear, norm = self.layers
        centred = x @ linear.weight + linear.bias - norm.running_mean
        return centred / np.sqrt(norm.running_var + 1e-5) * norm.scale + norm.shift


class Tied(nn.Module):
    def __init__(self, table):
        self.embed = self.head = table

    def __call__(self, x):
        return topos.tanh(x @ self.embed) @ self.head.T

    def in_numpy(self, x):
        return np.tanh(x @ self.embed) @ self.head.T


class Holder(nn.Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def ignore(model):
    return 0.0


def test_functions_share_one_copy_of_the_weights():
    model = Tied(normal(500, 1000, dtype="f") / 30)
    inputs = {batch: normal(batch, 500, dtype="f") for batch in (1, 64)}
    functions = {}
    for batch, x in inputs.items():
        functions[f"passed{batch}"] = lower(predict, model, x)
        functions[f"closed{batch}"] = lower(lambda x: model(x), x)
    topos.export("m.so", functions)
    assert 1 < os.path.getsize("m.so") / model.embed.nbytes < 1.2
    assert re.findall(r"^int ([a-z]+\d+)\(", Path("m.h").read_text(), re.M) == list(functions)

    for batch, x in inputs.items():
        closed = Function("m.so", f"closed{batch}")
        assert list(closed.buffers) == ["x", "result0"] and not closed.has("_load")
        for function in (closed, Function("m.so", f"passed{batch}").init()):
            assert_close(function(x=x), model.in_numpy(x.astype("d")), 1e-4)


def test_closed_over_arrays_of_any_layout():
    cube, ones = normal(6, 7, 8), np.ones((600, 600))
    arrays = [cube, cube.transpose(1, 2, 0), cube[::-1], cube[:5], (cube > 0).T, ones.T]
    function = exported(lambda x: [x * array for array in arrays], 2.0, embed_weights=True)
    function(x=2)
    assert_close(list(function.buffers.values())[1:], [2.0 * array for array in arrays])
    assert os.path.getsize("m.so") < ones.nbytes / 10


def test_one_name_may_have_a_value_for_each_function():
    # The first two begin at one address.
    table = normal(3, 8, dtype="f").reshape(-1)
    models = [Tied(table[:6].reshape(3, 2)), Tied(table.reshape(3, 8)), Tied(X[:3])]
    topos.export("m.so", {f"f{i}": lower(predict, model, X) for i, model in enumerate(models)})
    for i, model in enumerate(models):
        assert_close(Function("m.so", f"f{i}").init()(x=X), model.in_numpy(X), 1e-5)


def test_each_function_keeps_its_numerics():
    x = normal(5000, dtype="f")
    modes = ("fast", "exact")
    topos.export("m.so", {mode: lower(lambda x: x.sum(), x, numerics=mode) for mode in modes})
    fast, exact = (Function("m.so", mode)(x=x) for mode in modes)
    assert exact == np.cumsum(x)[-1] != fast
    assert_close(fast, x.sum(dtype="d"), 1e-5)
    assert "/* With exact numerics. */\nint exact(" in Path("m.h").read_text()


def test_wrong_exports_leave_no_file():
    plain, weighted = lower(lambda x: x, X), lower(predict, Normed(0), X)
    for functions, error, message in [
        ({}, ValueError, "no function to export"),
        ([plain], TypeError, "a dict such as"),
        ({"": plain}, TypeError, "non-empty string"),
        ({"f": topos.jit(predict)}, TypeError, r"'f' is of type Jitted.*\.lower"),
        ({"a.b": weighted, "a-b": plain}, ValueError, "both need the C name 'a_b'"),
        ({"main": weighted}, ValueError, "another key in the dict"),
        ({"f": plain}, ValueError, "no weights to leave out"),
        ({"f": weighted, "f_load": plain}, ValueError, "'f_load' is needed"),
    ]:
        with pytest.raises(error, match=message):
            topos.export("m.o", functions, embed_weights=False)
    assert os.listdir() == []


def test_a_c_program_loads_one_copy_for_two_functions():
    model = nn.Linear(3, 2, 1)
    functions = {"batch": lower(predict, nn.Linear(3, 2, 0), X)}
    functions["*/ one"] = lower(lambda net, x: net(x), model, X[:1])
    topos.export("m.a", functions, header="model.h", embed_weights=False)
    topos.save("f", model)
    Path("main.c").write_text(r"""
        #include "model.h"
        #include <stdio.h>
        int main(void) {
          float weight[6], bias[2], x[15] = {1, 2, 3}, y[2], ys[10];
          void *buffers[batch_buffer_count] = {weight, bias};
          if (one_load(buffers, "absent", NULL) != TOPOS_ERROR_CHECKPOINT)
            return 1;
          if (batch_load(buffers, "f", NULL) || batch(weight, bias, x, ys, NULL) ||
              one(weight, bias, x, y, NULL))
            return 2;
          printf("%f %f %f %f\n", y[0], y[1], ys[0], ys[1]);
        }""")
    command("cc", *STRICT, "main.c", "m.a", "-lm")
    expected = np.tile([1, 2, 3] @ model.weight + model.bias, 2)
    assert_close(np.float64(command("./a.out").split()), expected, 1e-5)


def test_weights_that_are_left_out_take_no_room():
    model = Tied(normal(3, 200_000, dtype="f"))
    assert not exported(predict, model, X).has("_init")
    assert os.path.getsize("m.so") < model.embed.nbytes / 10


def test_the_loader_gives_way_to_a_function_of_its_name():
    topos.export("m.so", {"f": lower(predict, Normed(0), X), "f_load": lower(lambda x: -x, X)})
    assert_same(Function("m.so", "f_load")(x=X), -X)
    command("cc", *STRICT, "-xc", "-fsyntax-only", "m.h")

    lower(predict, Normed(0), X).export("m.o", name="f")
    Path("main.c").write_text("int f_load(void) { return 0; } int main(void) { return f_load(); }")
    command("cc", "main.c", "m.o", "-lm")
    command("./a.out")


def test_running_statistics_are_initialized_and_loaded():
    first, second = Normed(0), Normed(5)
    function = exported(predict, first, X, embed_weights=True)
    assert function.parameters == [f"model.{name}" for name in topos.tree.named_leaves(first)]
    assert_close(function.init()(x=X), first.in_numpy(X), 1e-5)
    for model, tree in ((second, second), (first, {"model": first, "ema": second})):
        topos.save("f", tree)
        assert_close(function.load("f")(x=X), model.in_numpy(X), 1e-5)

    absent = ["model.layers.1.running_var"]
    assert function.run("_init", without=absent) == INVALID_CALL
    assert function.try_to_load("f", absent) == (INVALID_CALL, f"'{absent[0]}' is null")
    assert function.run("_load", None, None) == INVALID_CALL
    topos.save("f", dict(first.named_parameters()))
    assert "'layers.1.running_mean' is missing" in function.refusal("f")


def test_a_tied_weight_loads_under_any_name():
    model = Tied(normal(3, 4, dtype="f"))
    function = exported(predict, Tied(np.zeros((3, 4), "f")), X)
    for tree in (model, {'é"\\\n': model.embed, "best": model, "model": model}):
        topos.save("f", tree)
        assert len(load_file("f")) == 1
        function.buffers["model.embed"][...] = 0
        assert_close(function.load("f")(x=X), model.in_numpy(X), 1e-5)


OPTIMIZER = optim.Adam(0.1)


def step(model, state, x):
    def loss(model):
        y, model = model.apply(x, train=True)
        return (y**3).sum(), model

    grads, model = topos.grad(loss, has_aux=True)(model)
    return OPTIMIZER.update(model, grads, state)


def test_training_resumes_from_a_checkpoint():
    model, state = Normed(0), OPTIMIZER.init(Normed(0))
    function = exported(step, model, state, X, donate=(0, 1), numerics="exact")
    model, state = topos.interpret(step)(model, state, X)
    topos.save("f", {"model": model, "state": state})
    function.load("f").buffers["x"][...] = X
    assert_same({name: function.buffers[name] for name in load_file("f")}, load_file("f"))
    assert function.run("_call", None) == 0
    expected = topos.tree.leaves(topos.interpret(step)(model, state, X))
    assert_same(list(function.buffers.values())[:-1], expected)

    topos.save("f", model)
    assert "'state.count' is missing; to load only the model, pass null" in function.refusal("f")
    function.load("f", without=function.buffers.keys() - function.parameters)
    assert function.buffers["state.count"] == 2
    assert_same(function.buffers["model.layers.0.weight"], model.layers[0].weight)


def test_a_model_that_is_a_plain_tree_is_not_half_loaded():
    model = {"w": X}
    function = exported(lambda model, state: 0.0, model, OPTIMIZER.init(model), embed_weights=True)
    assert not function.has("_load")


def test_names_that_could_mean_two_things():
    pair = exported(lambda a, b: 0.0, Holder(w=X), Holder(w=X), path="pair.so")
    topos.save("f", Holder(w=X))
    assert "'a.w' is missing, and 'w' is ambiguous" in pair.refusal("f")
    topos.save("f", {"b": Holder(w=X), "a": Holder(w=-X)})
    assert_same([pair.load("f").buffers[name] for name in ("a.w", "b.w")], [-X, X])

    one = exported(ignore, Holder(w=X), path="one.so")
    assert "'model.w' is missing, and 'a.w' is for an argument of another" in one.refusal("f")
    topos.save("f", {"w": X, "model": Holder(w=-X)})
    assert "ambiguous: both 'model.w' and 'w' fit" in one.refusal("f")

    # Models from Hugging Face have an attribute that is named like the argument.
    nested = Holder(w=X, model=Holder(w=-X))
    topos.save("f", nested)
    buffers = exported(ignore, nested).load("f").buffers
    assert_same([buffers["model.w"], buffers["model.model.w"]], [X, -X])


def write(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("f").write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(begin=0, end=8, dtype="F32", shape=(2,)):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_every_type_and_name_from_any_writer():
    arrays = {name: np.arange(6).reshape(2, 3).astype(dtype) for name, dtype in DTYPES.items()}
    odd = ["é", "重み", "😀", 'a"b\\c/', "\b\f\n\r\t\1", "*/ #error"]
    arrays |= {name: np.array(i, "f") for i, name in enumerate(odd)}
    lower(ignore, Holder(**arrays)).export("m.so", name="f", embed_weights=False)
    command("cc", *STRICT, "-xc", "-fsyntax-only", "m.h")

    def check():
        buffers = Function("m.so", "f").load("f").buffers
        for name, array in arrays.items():
            assert buffers[f"model.{name}"].tobytes() == array.tobytes()

    topos.save("f", Holder(**arrays))
    check()
    others = {"empty": np.zeros((0, 3), "f"), "é\0": X, "complex": np.ones(2, np.complex64)}
    save_file(arrays | others, "f", metadata={"format": "pt", "note": '{"é": [\n'})
    check()

    # The same header with every escape, in another order, and with white space and more fields.
    contents = Path("f").read_bytes()
    end = 8 + struct.unpack("<Q", contents[:8])[0]
    header = {
        k: dict(reversed(v.items())) for k, v in reversed(json.loads(contents[8:end]).items())
    }
    header["é"]["more"] = [{"a": None}, True, False, -1.5e-30, "]"]
    header["__metadata__"] = None
    write(json.dumps(header, indent="\t").replace("/", "\\/").encode() + b"   ", contents[end:])
    assert load_file("f").keys() == (arrays | others).keys()
    check()


def test_a_boolean_becomes_0_or_1():
    write({"w": entry(0, 3, "BOOL", [3])}, b"\0\1\7")
    function = exported(ignore, Holder(w=np.zeros(3, bool))).load("f")
    assert function.buffers["model.w"].tobytes() == b"\0\1\1"


@pytest.fixture(scope="module")
def two_weights(tmp_path_factory):
    model = Holder(a=np.zeros(2, "f"), b=np.zeros(2, "f"))
    return exported(ignore, model, path=tmp_path_factory.mktemp("library") / "m.so")


def with_b(*fields, size=16, **others):
    return lambda: write({"a": entry(), "b": entry(*fields)} | others, bytes(size))


def with_ties(text):
    return lambda: write({"a": entry(), "__metadata__": {"topos.ties": text}}, bytes(8))


WRONG_FILES = {
    "No such file or directory": lambda: None,
    "Is a directory": lambda: os.mkdir("f"),
    "it is truncated$": lambda: Path("f").touch(),
    "not a safetensors file": lambda: Path("f").write_text('{"weight_map": {}}'),
    "truncated in its header": lambda: Path("f").write_bytes(struct.pack("<Q", 99) + b"{}"),
    "truncated: the entries take 16 bytes, but the data has 15": with_b(8, 16, size=15),
    "damaged: the entries take 16 bytes, but the data has 17": with_b(8, 16, size=17),
    "'model.a' is missing": lambda: write({}),
    "'b' is missing": lambda: write({"a": entry()}, bytes(8)),
    r"'b' is F32 \[2, 1\], not F32 \[2\]": with_b(8, 16, "F32", [2, 1]),
    r"'b' is F32 \[\], not F32 \[2\]": with_b(8, 12, "F32", [], size=12),
    r"'b' is F32 \[(1, ){80}": with_b(8, 12, "F32", [1] * 999, size=12),
    r"'b' is I32 \[2\], not F32 \[2\]": with_b(8, 16, "I32"),
    r"'b' is \?\[2J \[2\]": with_b(8, 16, "\x1b[2J"),
    "'b' has 4 bytes, but its shape needs 8": with_b(8, 12, size=12),
    "'b' overlaps another": with_b(4, 12, size=12),
    "'b' .* follows a gap": with_b(12, 20, size=20),
    "'b' needs .* two offsets": with_b(8, 2**64 + 16),
    "'b' needs .* in order": with_b(16, 8),
    "'b' needs a dtype, a shape": with_b(8, 16, "F32", [-2]),
    "'c' needs a dtype": with_b(8, 16, c={"shape": []}),
    "not JSON at byte 10": lambda: write(b"{}\0"),
    "not JSON at byte 16": lambda: write(b'{"\\ud83d": 0}'),
    "not JSON": lambda: write(b'{"__metadata__": ' + b"[" * 10**6),
    "'a' is ambiguous: two entries": lambda: write(
        json.dumps({"a": entry(), "b": entry(8, 16)}).replace('"b"', '"\\u0061"').encode(),
        bytes(16),
    ),
    "'b' is tied to 'c', which is missing": with_ties('{"b": "c"}'),
    "topos.ties does not map names to names": with_ties('{"b": 1}'),
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_wrong_files(message, two_weights):
    WRONG_FILES[message]()
    assert re.search(message, two_weights.refusal("f"))


def test_damage_to_any_byte_is_judged_as_safetensors_judges_it(two_weights):
    save_file({"a": np.float32([1, 2]), "b": np.float32([3, 4])}, "f")
    whole = Path("f").read_bytes()
    for position in range(len(whole)):
        Path("f").write_bytes(whole[:position])
        assert "truncated" in two_weights.refusal("f")
        for byte in b'\0 ",09:\\]}\xff':
            Path("f").write_bytes(whole[:position] + bytes([byte]) + whole[position + 1 :])
            try:
                found = load_file("f")
                expected = {name: found[name] for name in "ab"}
            except (SafetensorError, KeyError):
                two_weights.refusal("f")
                continue
            buffers = two_weights.load("f").buffers
            assert_same({name: buffers[f"model.{name}"] for name in "ab"}, expected)


def test_the_tools_read_a_model_that_was_saved_alone():
    model = Normed(5)
    text = lower(predict, Normed(0), X).mlir
    np.save("x.npy", X)
    for number, tree in enumerate([model, {"model": model}]):
        topos.save("f", tree)
        tool("topos-compile", "-", "--parameters=f", "-o", f"{number}.so", stdin=text)
        function = Function(f"{number}.so", "predict").init()
        assert_close(function(arg6=X), model.in_numpy(X), 1e-5)
        tool("topos-run", "-", "--parameters=f", "--input=x.npy", "--output=y.npy", stdin=text)
        assert_close(np.load("y.npy"), model.in_numpy(X), 1e-5)

    topos.save("f", dict(model.named_parameters()))
    with pytest.raises(ToolError, match=r"no entry 'layers\.1\.running_mean'"):
        tool("topos-compile", "-", "--parameters=f", "-o", "m.so", stdin=text)


def test_topos_compile_builds_in_the_model_of_a_step_and_loads_its_state():
    model = Normed(5)
    state = topos.tree.map(np.ones_like, OPTIMIZER.init(model))
    topos.save("f", model)
    tool(
        "topos-compile",
        "-",
        "--parameters=f",
        "-o",
        "m.so",
        "--prefix=my_",
        stdin=lower(step, Normed(0), state, X).mlir,
    )
    function = Function("m.so", "my_step").init()
    assert_same([function.buffers[name] for name in function.parameters], model)
    topos.save("f", {"model": model, "state": state})
    assert function.load("f").buffers["state.count"] == 1


def test_parameters_that_are_named_as_save_names_them():
    model = nn.Mlp([2, 3], 0)
    module = (
        """func.func @f(%w: tensor<2x3xf32> {topos.parameter = "layers.0.weight"}) { return }"""
    )
    tool("topos-compile", "-", "-o", "m.so", stdin=module)
    topos.save("f", model)
    assert_same(Function("m.so", "f").load("f").buffers["layers.0.weight"], model.layers[0].weight)


def test_the_marks_leave_other_uses_of_a_lowered_step_alone():
    model = Normed(0)
    lowered = lower(step, model, OPTIMIZER.init(model), X, numerics="exact")
    assert "topos." not in lowered.as_stablehlo()
    arguments = (model, OPTIMIZER.init(model), X)
    found = topos.load(lowered.mlir, numerics="exact")(*topos.tree.leaves(arguments))
    assert_same(found, topos.interpret(step)(*arguments))
