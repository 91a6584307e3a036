"""The source tree keeps to the layout in docs/design/architecture.md."""

import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

from support import SOURCE

# Each layer is a folder of lib, and may use those listed and whatever they may use.
LAYERS = {
    "Runtime": [],
    "Support": [],
    "Tensor": ["Support"],
    "Simplify": ["Support"],
    "Vectors": [],
    "Dialect": ["Simplify"],
    "Autodiff": ["Support", "Vectors"],
    "Autodiff/Rules": ["Autodiff"],
    "Autodiff/Rules/Topos": ["Autodiff/Rules", "Dialect"],
    "Batching": ["Dialect"],
    "Transforms": ["Autodiff/Rules/Topos", "Batching"],
    "Conversion": ["Dialect"],
    "Codegen": ["Simplify", "Vectors"],
    "Pipelines": ["Transforms", "Conversion", "Codegen"],
    "Interpreter": ["Dialect", "Tensor"],
    "Source": ["Pipelines", "Tensor"],
    "Backend": ["Pipelines", "Runtime"],
    "JIT": ["Source", "Backend"],
    "Export": ["Source", "Backend"],
    "Recorder": ["JIT"],
    "Tape": ["Recorder", "Interpreter"],
    "NN": ["Tape", "Export"],
    "CAPI": ["JIT"],
}

# The public headers whose paths do not name their layers.
HOMES = {
    "topos-c/": "CAPI",
    "topos/Derivatives/Passes.": "Transforms",
    "topos/Derivatives/Rules.": "Autodiff/Rules",
    "topos/Execution/CompiledFunction.": "JIT",
    "topos/Execution/Export.": "Export",
    "topos/Execution/": "Source",
    "topos/Tape/Module.": "NN",
    "topos/Tape/Recorder.": "Recorder",
}

COMPILED = {".c", ".cpp", ".h", ".td"}
FOLDERS = ["benchmarks", "cmake", "docs", "examples", "include", "lib", "python", "test", "tools"]


def walk(*folders):
    paths = (path for folder in folders for path in (SOURCE / folder).rglob("*"))
    return [path.relative_to(SOURCE) for path in paths if "__pycache__" not in path.parts]


def includes(*folders):
    """Each file in `folders` with each file of ours that it includes."""
    pairs = []
    for path in walk(*folders):
        if path.suffix not in COMPILED:
            continue
        for name in re.findall(r'(?m)^#?include "(.+)"', (SOURCE / path).read_text()):
            places = [folder / name for folder in (path.parent, Path("include"), Path("lib"))]
            pairs += [(path, place) for place in places if (SOURCE / place).exists()][:1]
    assert pairs
    return pairs


def layer_of(path):
    name = path.relative_to(path.parts[0]).as_posix()
    for start, layer in HOMES.items():
        if name.startswith(start):
            return layer
    layers = [layer for layer in LAYERS if name.removeprefix("topos/").startswith(layer + "/")]
    return max(layers, key=len) if layers else pytest.fail(f"{path} is in no layer")


def test_no_folder_has_more_than_20_source_files():
    counts = Counter(path.parent for path in walk(*FOLDERS) if path.suffix in {*COMPILED, ".py"})
    assert {str(folder): count for folder, count in counts.items() if count > 20} == {}


def test_no_two_paths_differ_only_in_case():
    counts = Counter(str(path).casefold() for path in walk(*FOLDERS))
    assert [path for path, count in counts.items() if count > 1] == []


def test_a_layer_includes_only_those_that_it_may_use():
    usable = {}
    for layer in graphlib.TopologicalSorter(LAYERS).static_order():
        usable[layer] = {layer}.union(*(usable[below] for below in LAYERS[layer]))
    assert [
        f"{path} includes {header}"
        for path, header in includes("include", "lib")
        if layer_of(header) not in usable[layer_of(path)]
    ] == []


def test_no_installed_header_includes_a_private_one():
    pairs = includes("include")
    assert [f"{path} includes {header}" for path, header in pairs if header.parts[0] == "lib"] == []
