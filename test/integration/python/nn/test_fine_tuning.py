"""Loading part of a model, freezing, rates by layer, and what a notebook shows."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
import safetensors.numpy

import topos
from support import bfloat16
from support.package import assert_close, assert_same, normal
from topos import nn, optim


def make_model(classes=3, key=0):
    return nn.Mlp([4, 5, classes], key, dtype=np.float64)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_a_new_head_keeps_its_values_and_is_reported(path):
    topos.save(path, {"body": make_model(), "old": np.ones(2)})
    like = {"body": make_model(7, key=1), "new": np.arange(3.0)}
    with pytest.warns(UserWarning) as caught:
        loaded = topos.restore(path, like, partial=True)
    (message,) = (str(warning.message) for warning in caught)
    for part in ("'new' is missing", "'old' is extra", "1.weight' is float64 (5, 3), not"):
        assert part in message
    assert "layers.0" not in message
    assert_same(loaded["body"].layers[0], make_model().layers[0])
    assert_same((loaded["body"].layers[1], loaded["new"]), (like["body"].layers[1], like["new"]))
    assert not np.shares_memory(loaded["new"], like["new"])


def test_a_partial_load_refuses_to_read_nothing_or_to_skip_another_type(path):
    topos.save(path, {"a": np.ones(2), "b": np.ones(2, np.float16)})
    with pytest.raises(ValueError, match="'c' is missing"):
        topos.restore(path, {"c": np.ones(2)}, partial=True)
    with pytest.raises(ValueError, match=r"'b' is float16.*cast in `convert`"):
        topos.restore(path, {"a": np.ones(2), "b": np.ones(2)}, partial=True)


def test_entries_are_renamed_transposed_and_dropped(path):
    weight = normal(3, 4)
    topos.save(path, {"fc.W": weight, "fc.steps": np.int64(7)})
    like = nn.Linear(4, 3, 0, bias=False, dtype=np.float64)
    layer = topos.restore(path, like, convert=lambda n, x: ("weight", x.T) if "W" in n else None)
    assert_same(layer.weight, weight.T)
    assert layer.weight.flags.c_contiguous
    with pytest.raises(ValueError, match=r"both 'fc\.\w+' and 'fc\.\w+' became 'weight'"):
        topos.restore(path, like, convert=lambda _, x: ("weight", x))
    with pytest.raises(TypeError, match=r"a name and an array.*it gave 'fc"):
        topos.restore(path, like, convert=lambda name, _: name)


def test_without_strict_convert_is_spared_the_entries_of_other_types(path):
    safetensors.numpy.save_file({"w": np.ones(2), "z": np.ones(2, np.complex64)}, path)
    found = topos.restore(path, {"W": np.zeros(2)}, strict=False, convert=lambda n, x: ("W", x))
    assert_same(found, {"W": np.ones(2)})


def test_a_tie_lasts_only_if_both_names_are_converted_alike(path):
    square = normal(2, 2)
    topos.save(path, {"a": square, "b": square})
    same = topos.restore(path, convert=lambda name, x: (name, x.T))
    assert same["a"] is same["b"]
    apart = topos.restore(path, convert=lambda name, x: (name, x.T if name == "a" else x))
    assert_same(apart, {"a": square.T, "b": square})


def test_a_misshapen_weight_cannot_be_assigned():
    class Growing(nn.Linear):
        def grow(self):
            self.bias = np.pad(self.bias, (0, 1))

    layer = topos.jit(lambda layer: layer)(Growing(4, 3, 0))
    with pytest.raises(ValueError, match=r"Growing.weight has the shape \(4, 3\), not \(3, 4\)"):
        layer.weight = np.ones((3, 4), np.float32)
    assert_same(layer, Growing(4, 3, 0))
    layer.grow()
    del layer.weight
    layer.weight = np.ones((4, 4), np.float32)
    assert layer(np.ones(4, np.float32)).shape == (4,)


def test_a_traced_weight_is_checked_too():
    @topos.jit
    def assign(layer, bias):
        layer.bias = bias
        return layer

    assert_same(assign(nn.Linear(4, 3, 0), np.ones(3)).bias, np.ones(3))
    with pytest.raises(ValueError, match=r"has the shape \(3,\), not \(1,\)"):
        assign(nn.Linear(4, 3, 0), np.ones(1))


def freeze_by_path(grads):
    return topos.tree.map_with_path(lambda name, g: None if ".0." in name else g, grads)


def freeze_by_hand(grads):
    grads.layers[0] = None
    return grads


@pytest.mark.parametrize("freeze", [freeze_by_path, freeze_by_hand])
@pytest.mark.parametrize("is_lean", [False, True])
def test_none_leaves_a_parameter_alone(freeze, is_lean):
    optimizer, x = optim.AdamW(0.1, weight_decay=0.5, clip_norm=0.1), normal(6, 4)

    @topos.jit(donate=(0, 1))
    def step(model, state):
        return optimizer.update(model, freeze(topos.grad(lambda m: m(x).sum())(model)), state)

    model, (first, last) = make_model(), make_model().layers
    state, own = optimizer.init(freeze(make_model()) if is_lean else model), optimizer.init(last)
    for _ in range(3):
        model, state = step(model, state)
        grads = topos.grad(lambda layer: layer(nn.relu(first(x))).sum())(last)
        last, own = optimizer.update(last, grads, own)
    assert_same(model.layers[0], first)
    assert_close(model.layers[1], last)
    assert len(state.moments["mean"]) == (2 if is_lean else 4)


def make_tied(key=0):
    model = nn.Sequential(nn.Linear(2, 2, key), nn.Linear(2, 2, key + 1))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("position", [0, 1])
def test_a_tied_weight_is_frozen_and_read_under_either_name(position, path):
    model, grads, optimizer = make_tied(), make_tied(2), optim.Sgd(1.0)
    grads[position].weight = None
    new, _ = optimizer.update(model, grads, optimizer.init(model))
    assert_same((new[0].weight, new[1].bias), (model[0].weight, model[1].bias - grads[1].bias))

    topos.save(path, {f"layers.{position}.weight": model[0].weight})
    with pytest.warns(UserWarning, match="part: '[^']*bias' is missing; '[^']*bias' is missing$"):
        loaded = topos.restore(path, make_tied(2), partial=True)
    assert_same(loaded[0].weight, model[0].weight)
    assert loaded[0].weight is loaded[1].weight


def test_frozen_gradients_add_up_whether_or_not_they_were_read():
    first, second = freeze_by_path(make_model()), freeze_by_path(make_model())
    assert first.layers[0].weight is None
    assert_same(topos.tree.map(np.add, first, second).layers[1].bias, 2 * first.layers[1].bias)


def test_a_frozen_parameter_keeps_its_moments():
    optimizer, ones = optim.Adam(0.001), np.ones(2, bfloat16)
    model = {"a": ones, "b": ones.copy()}
    model, state = optimizer.update(model, model, optimizer.init(model))
    _, later = optimizer.update(model, {"a": None, "b": ones}, state)
    for kind in ("mean", "variance", "remainder"):
        assert_same(later.moments[kind]["a"], state.moments[kind]["a"])
        assert (later.moments[kind]["b"] != state.moments[kind]["b"]).all()


@pytest.mark.parametrize("grads", [{"a": 1.0}, {"a": None, "ab": 1.0, "c": 1.0}, {"a": None}, None])
def test_a_gradient_that_is_merely_absent_is_an_error(grads):
    model, optimizer = {"a": np.ones(()), "ab": np.ones(())}, optim.Sgd(1.0)
    with pytest.raises(ValueError, match="the gradients must have the structure"):
        optimizer.update(model, grads, optimizer.init(model))


def test_each_parameter_has_its_own_rate_and_decay():
    model = {"body": np.array([2.0]), "head": np.array([2.0])}
    optimizer = optim.AdamW(0.1, eps=0, weight_decay=0.5, rate_scale={"body": 0.1, "head": 2}.get)
    new, _ = optimizer.update(model, model, optimizer.init(model))
    # The first step of Adam is as long as the rate.
    assert_close(new, {"body": np.array([1.98]), "head": np.array([1.6])})


def read_tables(value):
    root = ElementTree.fromstring(value._repr_html_().replace("<details open>", "<details>"))
    return {
        part.find("summary").text: [[cell.text for cell in row] for row in part.iter("tr")][1:]
        for part in root.iter("details")
    }


def test_a_notebook_shows_parameters_kernels_and_memory():
    model = nn.Sequential(nn.Linear(4, 300, 0), nn.BatchNorm(300))
    model.extra = {"<script>&": np.ones(2, np.float32)}
    tables = read_tables(model)
    parameters = tables["Parameters: 2,102 entries in 8,408 bytes"]
    assert parameters[0] == ["layers.0.weight", "(4, 300)", "float32", "1,200"]
    assert parameters[-1][0] == "extra.<script>&"
    assert len(tables["Buffers: 600 entries in 2,400 bytes"]) == 2

    x = np.ones((64, 4), np.float32)
    lowered = topos.jit(lambda model, x: nn.softmax(model(x))).lower(model, x)
    parameters, kernels, memory = read_tables(lowered).values()
    assert parameters[0][0] == "model.layers.0.weight"
    assert any("contraction" in kernel and "tile: " in plan for kernel, plan in kernels)
    assert int(dict(memory)["Workspace"].replace(",", "")) > 0
