"""Trains a character-level transformer on a text file, and samples from it."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from progress import follow

import topos
from topos import Array, nn, optim, random

BATCH, CONTEXT, WIDTH, HEADS, BLOCKS = 32, 32, 96, 4, 3


class Block(nn.Module):
    def __init__(self, key: Array) -> None:
        keys = random.split(key, 3)
        self.norms = [nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)]
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, keys[0])
        self.mix = nn.Linear(WIDTH, WIDTH, keys[1])
        self.feed_forward = nn.Mlp([WIDTH, 4 * WIDTH, WIDTH], keys[2], activation=nn.gelu)
        self.dropout = nn.Dropout(0.1)

    def __call__(self, x: Array) -> Array:
        heads = self.qkv(self.norms[0](x)).reshape(len(x), CONTEXT, 3, HEADS, -1)
        q, k, v = heads.transpose(2, 0, 3, 1, 4)
        attended = nn.attention(q, k, v, causal=True).swapaxes(1, 2).reshape(x.shape)
        x = x + self.dropout(self.mix(attended))
        return x + self.dropout(self.feed_forward(self.norms[1](x)))


class Transformer(nn.Module):
    def __init__(self, vocab: int, key: Array) -> None:
        keys = random.split(key, 2 + BLOCKS)
        self.characters = nn.Embedding(vocab, WIDTH, keys[0], std=0.1)
        self.positions = nn.Embedding(CONTEXT, WIDTH, keys[1], std=0.1)
        self.body = nn.Sequential([Block(own) for own in keys[2:]], nn.LayerNorm(WIDTH))

    def __call__(self, tokens: Array) -> Array:
        x = self.body(self.characters(tokens) + self.positions.weight)
        return topos.matmul(x, self.characters.weight.T)


@topos.jit(static=3)
def sample(model: Transformer, window: Array, key: Array, length: int) -> Any:
    def extend(window: Array, key: Array) -> tuple[Array, Array]:
        token = random.categorical(key, model(window[None])[0, -1])
        return topos.concatenate([window[1:], token[None]]), token

    return topos.scan(extend, window, random.split(key, length))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", default=Path("/usr/share/dict/words"))
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--sample", type=int, default=200, help="how many characters to write")
    parser.add_argument("--plot", type=Path, default=Path("transformer-loss.png"))
    options = parser.parse_args()

    text = options.text.read_text(encoding="utf-8", errors="replace")
    if len(text) <= CONTEXT:
        parser.error(f"{options.text} must hold more than {CONTEXT} characters")
    alphabet, tokens = np.unique(list(text), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(tokens.astype(np.int32), CONTEXT + 1)

    model_key, dropout_key, sample_key = random.split(random.key(0), 3)
    model = Transformer(len(alphabet), model_key)
    optimizer = optim.AdamW(
        optim.warmup_cosine_decay_schedule(0, 3e-3, options.steps // 20, options.steps),
        mask=lambda model: topos.tree.map(lambda parameter: parameter.ndim > 1, model),
        clip_norm=1.0,
    )
    state = optimizer.init(model)

    @topos.jit(donate=(0, 1))
    def step(model: Transformer, state: optim.State, batch: Array) -> tuple[Any, ...]:
        def loss(model: Transformer) -> Array:
            key = random.fold_in(dropout_key, state.count)
            logits, _ = model.apply(batch[:, :-1], train=True, key=key)
            return nn.cross_entropy(logits, batch[:, 1:])

        value, grads = topos.value_and_grad(loss)(model)
        return value, *optimizer.update(model, grads, state)

    def train() -> Iterator[float]:
        nonlocal model, state
        for rows in np.random.default_rng(0).integers(len(windows), size=(options.steps, BATCH)):
            loss, model, state = step(model, state, windows[rows])
            yield float(loss)

    follow(train(), options.steps, options.plot)
    start = windows[len(windows) // 2, :-1]
    print("".join(alphabet[sample(model, start, sample_key, options.sample)]))


if __name__ == "__main__":
    main()
