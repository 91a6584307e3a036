"""`topos.torch.export` makes libraries that do what PyTorch does."""

import copy
import ctypes
import itertools
import re
import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.testing import assert_close

import topos
import topos.torch


class Buffer(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
        ("rank", ctypes.c_int),
        ("direction", ctypes.c_int),
        ("is_parameter", ctypes.c_int),
    )


TYPES = {b"f32": torch.float32, b"i64": torch.int64, b"ui32": torch.uint32}


class Library:
    """Calls an exported function as a C program would, by its table of buffers."""

    def __init__(self, lowered, folder):
        lowered.export(path := folder / "model.so", name="run")
        headers = subprocess.check_output(["objdump", "-p", path], text=True)
        assert set(re.findall(r"NEEDED\s+(\S+)\.so", headers)) <= {"libc", "libm", "libmvec"}
        self._code, self.buffers = ctypes.CDLL(path), {}
        table = ctypes.cast(self._code.run_buffers, ctypes.POINTER(Buffer))
        for entry in itertools.takewhile(lambda entry: entry.name, table):
            shape = entry.shape[: entry.rank]
            self.buffers[entry.name.decode()] = torch.zeros(shape, dtype=TYPES[entry.type])
        pointers = [tensor.data_ptr() for tensor in self.buffers.values()]
        self._pointers = (ctypes.c_void_p * len(pointers))(*pointers)
        assert self._code.run_init(self._pointers) == 0

    def __call__(self, **given):
        for name, tensor in given.items():
            self.buffers[name].copy_(tensor)
        assert self._code.run_call(self._pointers, None) == 0
        return self.buffers["result0"].clone()


def make_network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.GELU(), nn.MaxPool2d(2)]
    layers += [nn.AvgPool2d(2, 1), nn.Flatten(), nn.LayerNorm(16), nn.Linear(16, 5)]
    return nn.Sequential(*layers), torch.randn(6, 3, 8, 8), torch.arange(6) % 5


def test_a_model_becomes_a_library(tmp_path):
    model, x, _ = make_network()
    model(x)
    model = model.eval().to(memory_format=torch.channels_last)
    library = Library(topos.torch.export(model, (x,)), tmp_path)
    assert list(library.buffers)[:2] == ["0.weight", "1.weight"]
    assert_close(library(input=2 * x), model(2 * x))


def test_a_model_of_transformers_takes_keywords(tmp_path):
    sizes = {"vocab_size": 50, "n_embd": 16, "n_layer": 2, "n_head": 2, "use_cache": False}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()
    given = {"input_ids": torch.randint(50, (2, 7)), "attention_mask": torch.ones(2, 7).long()}
    library = Library(topos.torch.export(model, (), given), tmp_path)
    given["attention_mask"][1, 2] = 0
    assert_close(library(**given), model(**given).logits)


OPTIMIZERS = {
    "new AdamW": (lambda weights: torch.optim.AdamW(weights, 0.01, fused=True), 0),
    "new SGD": (lambda weights: torch.optim.SGD(weights, 0.1, 0.9), 0),
    "used Adam": (lambda weights: torch.optim.Adam(weights, 0.01), 2),
    "used Adagrad": (lambda weights: torch.optim.Adagrad(weights, 0.01), 1),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_training_step_becomes_a_library(name, tmp_path):
    (model, x, y), (make_optimizer, earlier_steps) = make_network(), OPTIMIZERS[name]
    optimizer = make_optimizer(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss

    for _ in range(earlier_steps):
        step(x, y)
    before = copy.deepcopy((model.state_dict(), optimizer.state_dict()["state"]))
    library = Library(topos.torch.export(step, (x, y)), tmp_path)
    assert_close((model.state_dict(), optimizer.state_dict()["state"]), before, rtol=0, atol=0)

    for scale in (1, 2, 3):
        assert_close(library(x=scale * x, y=y), step(scale * x, y))
    for entry, tensor in model.state_dict().items():
        assert_close(library.buffers[f"model.{entry}"], tensor, rtol=1e-4, atol=1e-4)


def test_attention_and_embeddings_train_too(tmp_path):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    model, tokens = nn.Sequential(nn.Embedding(9, 8), layer), torch.randint(9, (2, 5))

    def step(tokens):
        model.zero_grad()
        (loss := model(tokens)[..., 0].square().mean()).backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
        return loss

    library = Library(topos.torch.export(step, (tokens,)), tmp_path)
    for _ in range(3):
        assert_close(library(tokens=tokens), step(tokens))


def test_a_layer_that_was_frozen_gets_its_state(tmp_path):
    torch.manual_seed(0)
    model, x = (
        nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.LSTM(3, 2)),
        torch.randn(4, 3),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        (loss := model(x)[0].square().mean()).backward()
        optimizer.step()
        return loss

    step(x)
    model.requires_grad_()
    library = Library(topos.torch.export(step, (x,)), tmp_path)
    for _ in range(4):
        assert_close(library(x=x), step(x))


def test_attributes_are_left_as_they_were():
    class Remembering(nn.Module):
        cache, total = None, None

        def forward(self, x, how):
            self.cache = x.sin()
            if how == "assigned":
                self.total = self.total + x
            elif how == "in place":
                self.total += x
            return self.cache

    model, x = Remembering(), torch.ones(2)
    model.total = total = torch.zeros(2)
    topos.torch.export(model, (x, "cached"))
    with pytest.raises(ValueError, match="'total'; register it as a buffer"):
        topos.torch.export(model, (x, "assigned"))
    with pytest.raises(NotImplementedError, match="no argument, parameter or buffer"):
        topos.torch.export(model, (x, "in place"))
    assert model.cache is None and model.total is total and not total.any()


def test_each_call_draws_anew(tmp_path):
    class Noisy(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls = self.calls + 1
            draws = (
                F.dropout(x, 0.25),
                torch.randn_like(x),
                torch.rand(len(x)),
                torch.randint(2, 5, x.shape),
            )
            return torch.stack([*draws, torch.randperm(len(x)) / len(x)])

    library = Library(topos.torch.export(Noisy(), (torch.ones(10_000),)), tmp_path)
    first, second = library(x=torch.ones(10_000)), library()
    assert library.buffers["calls"] == 2
    assert ((first != second).float().mean(1) > 0.3).all()
    assert_close(first.mean(1), torch.tensor([1, 0, 0.5, 3, 0.5]), rtol=0, atol=0.04)
    assert_close(first.var(1), torch.tensor([1 / 3, 1, 1 / 12, 2 / 3, 1 / 12]), rtol=0.06, atol=0)


def test_the_text_runs_without_pytorch():
    lowered = topos.torch.export(
        lambda x: torch.func.grad(lambda x: x.sin().sum())(x), (torch.ones(3),)
    )
    np.testing.assert_allclose(topos.load(lowered.mlir)(np.zeros(3, np.float32)), np.ones(3))


def test_what_cannot_be_exported_is_named():
    model, x, _ = make_network()
    with pytest.raises(NotImplementedError, match=r"lacks aten\.special_i0e"):
        topos.torch.export(torch.special.i0e, (x,))
    with pytest.raises(TypeError, match="branches on the value"):
        topos.torch.export(lambda x: x if x.sum() > 0 else -x, (x,))
    with pytest.raises(TypeError, match="go in a tuple"):
        topos.torch.export(model, x)

    optimizer = torch.optim.NAdam(model.parameters())
    with pytest.raises(ValueError, match="NAdam has no state yet"):
        topos.torch.export(lambda x: (model(x).sum().backward(), optimizer.step()), (x,))
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(ValueError, match="leave scheduler out"):
        topos.torch.export(lambda x: scheduler.step(), (x,))
    with pytest.raises(TypeError, match="holds a range"):
        topos.torch.export(lambda x: (x, range(2)), (x,))

    hidden = [nn.Linear(8, 1)]
    with pytest.raises(NotImplementedError, match="no module that the function names"):
        topos.torch.export(lambda x: hidden[0](x).sum().backward(), (x,))
    assert hidden[0].weight.grad is None
    hidden[0](x).sum().backward()
