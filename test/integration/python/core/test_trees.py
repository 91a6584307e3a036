"""Dataclasses and mappings as trees."""

import collections
import dataclasses
import types
from typing import Any

import numpy as np
import pytest

import topos
from support.package import assert_same
from topos import nn, optim


def make_class(**options):
    """Each test meets a class for the first time."""

    @dataclasses.dataclass(**options)
    class Line:
        slope: Any
        offset: Any
        label: str = dataclasses.field(default="line", metadata={"static": True})

    return Line


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_a_dataclass_is_trained_saved_and_restored(options, tmp_path):
    kind, optimizer = make_class(**options), optim.Sgd(0.5)

    @topos.jit
    def step(line):
        grads = topos.grad(lambda line: (3 * line.slope + line.offset[0]).sum())(line)
        return optimizer.update(line, grads, optimizer.init(line))[0]

    line = step(kind(np.ones(2), [np.ones(2)], "mine"))
    assert (type(line), line.label) == (kind, "mine")
    expected = {"slope": np.full(2, -0.5), "offset.0": np.full(2, 0.5)}
    assert_same(topos.tree.named_leaves(line), expected)
    topos.save(tmp_path / "line", line)
    assert topos.restore(tmp_path / "line").keys() == expected.keys()
    assert_same(topos.restore(tmp_path / "line", kind(np.zeros(2), [np.zeros(2)])), line)


def test_static_fields_and_the_order_of_inner_dicts_compile_apart():
    kind, scale = make_class(), topos.jit(lambda line: line.slope * line.label)
    assert [scale(kind(np.int8(3), None, label)).dtype.kind for label in (2, 2.0)] == ["i", "f"]
    first = topos.jit(lambda line: next(iter(line.slope.values())))
    assert [first(kind(d, None)) for d in ({"a": 1, "b": 2}, {"b": 2, "a": 1})] == [1, 2]


def test_post_init_runs_only_once():
    @dataclasses.dataclass
    class Doubled:
        x: Any

        def __post_init__(self):
            self.x, self.given = 2 * self.x, self.x

    found = topos.jit(lambda value: value)(Doubled(np.ones(())))
    assert (found.x, found.given) == (2, 1)


class Options(dict):
    pass


@pytest.mark.parametrize("kind", [collections.UserDict, types.MappingProxyType, Options])
def test_any_mapping_is_a_tree(kind):
    grads = topos.jit(topos.grad(lambda p: p["b"] * p["a"]))(kind({"b": 2.0, "a": 3.0}))
    assert type(grads) is kind and list(grads.items()) == [("b", 3), ("a", 2)]


@pytest.mark.parametrize("base", [dict, collections.OrderedDict, collections.UserDict])
def test_a_mapping_keeps_its_attributes(base):
    class Batch(base):
        def __init__(self, entries=(), scale=1.0):
            super().__init__(entries)
            self.scale = scale

    scaled = topos.jit(lambda batch: batch["x"] * batch.scale)
    assert [scaled(Batch({"x": 2.0}, scale)) for scale in (5.0, 7.0)] == [10, 14]


def test_a_kind_of_dict_needs_no_particular_constructor():
    class Record(collections.defaultdict):
        def __init__(self, name="", **entries):
            super().__init__(list, entries)
            vars(self).update(entries, name=name)

    found = topos.tree.map(lambda x: 2 * x, Record("a", k=3))
    assert (found, found.k, found.name, found["other"]) == ({"k": 6, "other": []}, 6, "a", [])


def test_a_dataclass_that_holds_itself_is_one_leaf():
    node, module = make_class(eq=False)(2.0, None), nn.Module()
    node.offset, module.node = [node], node
    assert topos.tree.leaves({"a": node, "b": module, "c": 1}) == [node, 1]
    assert topos.grad(lambda x, node: x * node.slope)(1.0, node) == 2


def test_an_optimizer_is_no_tree():
    with pytest.raises(TypeError, match="list its position in `static`"):
        topos.jit(lambda optimizer: 0)(optim.Sgd(0.1))


def test_a_mapping_that_cannot_be_rebuilt_is_named():
    class Pair(collections.UserDict):
        def __init__(self, a, b):
            super().__init__(a=a, b=b)

    with pytest.raises(TypeError, match=r"rebuilt as Pair\(entries\)"):
        topos.tree.map(abs, Pair(1, 2))


def test_a_module_trains_the_arrays_of_a_dataclass_and_keeps_a_configuration():
    kind, module = make_class(frozen=True), nn.Module()
    module.line, module.config = kind(np.ones(2), 4), kind(1.0, 2.0)
    assert [name for name, _ in module.named_parameters()] == ["line.slope"]
    grads = topos.grad(lambda m: (m.line.slope * m.line.offset * m.config.offset).sum())(module)
    assert_same(grads.line.slope, np.full(2, 8.0))
    assert grads.config is module.config


@pytest.mark.parametrize("holds_itself", [False, True])
def test_a_replaced_dataclass_is_noticed(holds_itself):
    kind, scale = make_class(), topos.jit(lambda x: x * line.slope)
    for slope in (2.0, 3.0):
        line = kind(slope, None)
        line.offset = line if holds_itself else None
        assert scale(1.0) == slope


def test_map_with_path_gives_the_names_of_named_leaves():
    tree = {"model": nn.Linear(1, 1, 0), "pair": make_class()(1, (2,))}
    names = []
    sums = topos.tree.map_with_path(lambda name, a, b: names.append(name) or a + b, tree, tree)
    assert names == ["model.weight", "model.bias", "pair.slope", "pair.offset.0"]
    assert sums["pair"].offset == (4,)
    assert topos.tree.map_with_path(lambda name, _: name, 1.0) == "value"
