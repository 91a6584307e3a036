"""Short runs of the examples. The full ones take minutes."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import topos
from support import SOURCE, command, tool
from support.package import assert_close, mpirun, normal
from topos import nn, optim

EXAMPLES = SOURCE / "examples/python"


def figure(label, output):
    return float(re.search(rf"{label}: ([\d.]+)", output)[1])


def run_example(name, folder, *arguments, launcher=()):
    plot = folder / "loss.png"
    output = command(*launcher, sys.executable, EXAMPLES / name, "--plot", plot, *arguments)
    assert plot.read_bytes().startswith(b"\x89PNG")
    return output


def test_the_cpp_demo_learns_in_one_epoch():
    assert figure("test accuracy", tool("fashion-mnist", "--epochs=1")) > 84


def test_the_cpp_demos_step_updates_in_place():
    text = tool("fashion-mnist", "--print-mlir")
    assert text.count("topos.parameter") == 6 and text.count("topos.in_place") == 3 * 6 + 1


def test_makemore_learns_the_words_of_a_list(tmp_path):
    (tmp_path / "words").write_bytes(b"\xef\xbb\xbfTopos\r\nit's\r\n")
    assert tool("makemore", tmp_path / "words", "--steps=1000").split()[-10:] == ["topos"] * 10


def test_the_cpp_cnn_follows_pythons_losses_and_shares_its_checkpoints(tmp_path, monkeypatch):
    assert len((SOURCE / "examples/fashion_mnist/Cnn.cpp").read_text().splitlines()) < 60
    monkeypatch.syspath_prepend(EXAMPLES)
    read = runpy.run_path(str(EXAMPLES / "cnn.py"))["read"]
    images, labels = read(Path("/usr/share/datasets/fashion-mnist"), "train")
    model = nn.Sequential(
        nn.Conv2d(1, 32, 3, 1, padding=1),
        nn.relu,
        lambda x: nn.max_pool(x, 2),
        nn.Conv2d(32, 64, 3, 2, padding=1),
        nn.BatchNorm(64),
        nn.relu,
        lambda x: nn.max_pool(x, 2),
        lambda x: x.reshape(len(x), -1),
        nn.Dropout(0.25),
        nn.Linear(64 * 7 * 7, 10, 3),
    )
    optimizer = optim.AdamW(optim.linear_schedule(2e-3, 0, 10))

    @topos.jit
    def step(model, state, images, labels):
        def loss(model):
            key = topos.random.fold_in(topos.random.key(0), state.count)
            logits, model = model.apply(images[:, None] / 255, train=True, key=key)
            return nn.cross_entropy(logits, labels), model

        (value, model), grads = topos.value_and_grad(loss, has_aux=True)(model)
        return value, *optimizer.update(model, grads, state)

    state, losses = optimizer.init(model), []
    for done, rows in enumerate(np.arange(500).reshape(10, 50)):
        if done == 5:
            topos.save(tmp_path / "half", {"model": model, "state": state})
        loss, model, state = step(model, state, images[rows], labels[rows])
        losses.append(float(loss))

    def run_cpp(*arguments):
        output = tool("fashion-mnist-cnn", "--steps=10", f"--save={tmp_path}/end", *arguments)
        return [float(loss) for loss in re.findall(r"loss (\S+)", output)]

    assert losses[-1] < losses[0] / 2
    assert run_cpp() == pytest.approx(losses, abs=1e-4)
    assert run_cpp(f"--resume={tmp_path}/half") == pytest.approx(losses[5:], abs=1e-4)
    saved = topos.restore(tmp_path / "end", {"model": model, "state": state})
    inputs = images[:20, None].astype(np.float32) / 255
    assert saved["state"].count == 10
    np.testing.assert_allclose(saved["model"](inputs), model(inputs), atol=1e-2)


def test_the_cnn_learns_alike_on_one_rank_and_on_two(tmp_path):
    alone, shared = (
        figure("test accuracy", run_example("cnn.py", tmp_path, "--epochs=0.05", launcher=launcher))
        for launcher in ([], mpirun(2))
    )
    assert alone > 65 and shared == pytest.approx(alone, abs=1)


def test_the_transformer_learns_a_text(tmp_path):
    (tmp_path / "text").write_text("tópos " * 100, encoding="utf-8")
    output = run_example("char_transformer.py", tmp_path, tmp_path / "text", "--steps=60")
    assert output.count("tópos") > 25


def test_the_pinn_approaches_the_exact_solution(tmp_path):
    assert figure("largest error", run_example("pinn.py", tmp_path, "--steps=1000")) < 0.02


@pytest.mark.parametrize("name", ["private_sgd.py", "gaussian_process.py", "neural_ode.py"])
def test_an_example_finds_its_known_answer(name):
    """Each fails by itself if it does not."""
    assert "as expected" in command(sys.executable, EXAMPLES / name)


def test_llamas_cache_gives_the_logits_of_one_pass():
    output = command(sys.executable, EXAMPLES / "llama.py", "--tokens=5")
    assert figure("largest difference from one pass", output) < 1e-4


def test_gpt2s_cache_gives_the_logits_of_one_pass(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    width = 8
    shapes = {"wte.weight": (11, width), "wpe.weight": (9, width)}
    for name, shape in {
        "ln_1": (width,),
        "ln_2": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }.items():
        for layer in range(2):
            shapes |= {f"h.{layer}.{name}.weight": shape, f"h.{layer}.{name}.bias": shape[-1:]}
    shapes |= {"ln_f.weight": (width,), "ln_f.bias": (width,)}
    weights = {n: normal(*shape, seed=i, dtype="f") for i, (n, shape) in enumerate(shapes.items())}
    topos.save(tmp_path / "model.safetensors", weights)
    config = {"n_embd": width, "n_head": 2, "n_layer": 2, "n_positions": 9}
    (tmp_path / "config.json").write_text(json.dumps(config | {"layer_norm_epsilon": 1e-5}))
    model = runpy.run_path(EXAMPLES / "gpt2.py")["Gpt2"](tmp_path)

    tokens = np.array([3, 1, 4, *model.generate([3, 1, 4], 6, temperature=5)])
    cache = model.empty_cache(9)
    stepwise = [model.advance(cache, tokens[[position]], position)[1] for position in range(9)]
    assert_close(np.concatenate(stepwise), model.advance(model.empty_cache(9), tokens, 0)[1], 1e-3)
    assert list(model.generate([3, 1, 4, 1, 5], 2)) == [*model.generate([3, 1, 4, 1, 5], 4)][:2]
    assert model.advance.cache_size() == 1

    words = {"type": "WordLevel", "vocab": {f"w{i}": i for i in range(11)}, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "model": words, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    text = command(sys.executable, EXAMPLES / "gpt2.py", "w3 w1", "--tokens=4", "--model", tmp_path)
    assert re.findall(r"w(\d+)", text) == [str(n) for n in (3, 1, *model.generate([3, 1], 4))]
