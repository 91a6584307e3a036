"""The package's layers, its public names, and the pickles that name them."""

import ast
import graphlib
import inspect
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import topos
from support import SOURCE
from topos import nn, optim

PYTHON = SOURCE / "python"
INPUTS = Path(__file__).parent / "Inputs"
LAYERS = ["core", "numpy", "transforms", "nn", "interop", "translation", "torch", "jax"]
SOURCES = {
    ".".join(path.relative_to(PYTHON).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PYTHON.glob("topos/**/*.py*")
    if path.suffix in (".py", ".pyi")
}


def imports_of(text):
    """Every module that `text` imports, also inside functions and for type checkers."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
                if not alias.asname:
                    yield alias.name.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in SOURCES else node.module


GRAPH = {module: set(imports_of(path.read_text())) for module, path in SOURCES.items()}


def height(module):
    """The extension lies below all layers, and the public modules above them."""
    match module.split("."):
        case ["topos", "_core"] | ["topos", "_src"]:
            return -1
        case ["topos", "_src", layer, *_]:
            return LAYERS.index(layer)
    return len(LAYERS)


def test_every_form_of_import_is_counted():
    text = "def f():\n import topos.nn\nif T:\n from topos import optim\nfrom topos.tree import map"
    assert set(imports_of(text)) == {"topos", "topos.nn", "topos.optim", "topos.tree"}


def test_no_modules_form_a_cycle():
    assert not [module for module, imported in GRAPH.items() if "importlib" in imported]
    order = list(graphlib.TopologicalSorter(GRAPH).static_order())
    assert order.index("topos._src.core.tracer") < order.index("topos")


def test_a_layer_imports_only_from_those_before_it():
    edges = [(module, other) for module in GRAPH for other in GRAPH[module] if other in SOURCES]
    assert {height(module) for module, _ in edges} >= set(range(len(LAYERS)))
    assert not [(module, other) for module, other in edges if height(other) > height(module)]


@pytest.mark.parametrize("module", [topos, nn, optim, topos.random, topos.tree])
def test_public_names_have_public_homes(module):
    members = [getattr(module, name) for name in module.__all__]
    for member in filter(lambda x: inspect.isfunction(x) or inspect.isclass(x), members):
        assert member.__doc__, member
        assert member.__module__ in ("topos", module.__name__), member
        assert pickle.loads(pickle.dumps(member)) is member


def test_reprs_and_pickles_hold_no_private_module():
    compiled = topos.jit(topos.negative, numerics="exact", threads=1)
    lowered = compiled.lower(np.ones(2))
    loaded = topos.load(lowered.mlir)
    for value in (compiled, lowered, loaded, topos.Tape(), topos.custom_vjp(topos.sin)):
        assert repr(value).startswith(f"<topos.{type(value).__name__} object")
    model = nn.Mlp([2, 2], key=0)
    stored = pickle.dumps([compiled, loaded, model, optim.Adam(), optim.Adam().init(model)])
    assert not [text for _, text, _ in pickletools.genops(stored) if "topos._" in str(text)]
    for function in pickle.loads(stored)[:2]:
        assert function(np.ones(2)).tolist() == [-1, -1]


def test_pickles_of_version_0_1_open():
    stored = pickle.loads((INPUTS / "objects-0.1.pickle").read_bytes())
    model, optimizer = stored["model"], stored["optimizer"]
    mlp, *_ = model
    assert (type(mlp), mlp.activation, model[3]) == (nn.Mlp, topos.tanh, nn.relu)
    x, (first, second) = np.float32([[1, -2]]), mlp.layers
    expected = np.tanh(x @ first.weight + first.bias) @ second.weight + second.bias
    np.testing.assert_allclose(mlp(x), expected, rtol=1e-5)
    assert optimizer == optim.Adam(0.5)
    assert optimizer.update(model, model, stored["state"])[1].count == 1
    assert topos.one_hot(stored["selection"]).tolist() == [[0, 1], [1, 0]]
    assert stored["functions"][:4] == [topos.matmul, topos.reshape, topos.gather, topos.scan]

    sine, negative, choice = pickle.loads((INPUTS / "compiled-0.1.pickle").read_bytes())
    np.testing.assert_allclose(sine(np.ones(2)), np.sin(1.0))
    assert negative(np.ones(2)).tolist() == [-1, -1]
    assert (choice * x).dtype == np.float32


def test_an_old_pickle_opens_before_topos_is_imported():
    script = "import pickle; print(pickle.loads(b'ctopos.nn._layers\\nLinear\\n.'))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "<class 'topos.nn.Linear'>\n"
