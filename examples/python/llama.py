"""A Llama-style model: rotary embeddings, grouped queries and a key-value cache.

By default it is small and random. It checks that its cache gives the logits of one whole pass.
"""

import argparse
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from hub import fetch, load_tokenizer
from numpy.typing import NDArray

import topos
from topos import Array, nn

TOLERANCE = 1e-3

# The keys and the values of each layer, as [heads, positions, depth].
Cache = list[tuple[Array, Array]]


@dataclasses.dataclass(frozen=True)
class Config:
    """The fields are those of transformers' config.json."""

    vocab_size: int = 96
    hidden_size: int = 64
    intermediate_size: int = 160
    num_hidden_layers: int = 2
    num_attention_heads: int = 8
    num_key_value_heads: int = 2
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0
    tie_word_embeddings: bool = False

    @property
    def depth(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @staticmethod
    def read(path: Path) -> "Config":
        given = json.loads(path.read_text())
        given |= given.get("rope_parameters") or given.get("rope_scaling") or {}
        if given.get("rope_type", given.get("type", "default")) != "default":
            raise ValueError(f"{path} scales its rotary embeddings, which this example does not")
        given.setdefault("num_key_value_heads", given["num_attention_heads"])
        names = {field.name for field in dataclasses.fields(Config)}
        return Config(**{name: given[name] for name in names & given.keys()})


class Block(nn.Module):
    def __init__(self, config: Config, key: Array) -> None:
        keys = iter(topos.random.split(key, 7))

        def linear(inputs: int, outputs: int) -> nn.Linear:
            return nn.Linear(inputs, outputs, next(keys), bias=False)

        width, inner = config.hidden_size, config.intermediate_size
        shared = config.num_key_value_heads * config.depth
        self.config = config
        self.input_layernorm = nn.RmsNorm(width, eps=config.rms_norm_eps)
        self.q_proj, self.o_proj = linear(width, width), linear(width, width)
        self.k_proj, self.v_proj = linear(width, shared), linear(width, shared)
        self.post_attention_layernorm = nn.RmsNorm(width, eps=config.rms_norm_eps)
        self.gate_proj, self.up_proj = linear(width, inner), linear(width, inner)
        self.down_proj = linear(inner, width)

    def __call__(
        self, x: Array, cached: tuple[Array, Array], start: int
    ) -> tuple[Array, tuple[Array, Array]]:
        normalized, positions = self.input_layernorm(x), start + topos.arange(len(x))
        q, k, v = (
            project(normalized).reshape(len(x), -1, self.config.depth).swapaxes(0, 1)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        q, k = (nn.rotary(y, positions, base=self.config.rope_theta) for y in (q, k))
        keys = topos.dynamic_update_slice(cached[0], k, (0, start, 0))
        values = topos.dynamic_update_slice(cached[1], v, (0, start, 0))
        is_earlier = topos.arange(keys.shape[1]) <= positions[:, None]
        attended = nn.attention(q, keys, values, is_earlier, grouped=True)
        x = x + self.o_proj(attended.swapaxes(0, 1).reshape(x.shape))
        normalized = self.post_attention_layernorm(x)
        gated = nn.silu(self.gate_proj(normalized)) * self.up_proj(normalized)
        return x + self.down_proj(gated), (keys, values)


class Llama(nn.Module):
    def __init__(self, config: Config, key: Array) -> None:
        first, last, *others = topos.random.split(key, 2 + config.num_hidden_layers)
        shape = config.vocab_size, config.hidden_size
        self.config = config
        self.embed_tokens = nn.Embedding(*shape, first)
        self.layers = [Block(config, own) for own in others]
        self.norm = nn.RmsNorm(config.hidden_size, eps=config.rms_norm_eps)
        is_tied = config.tie_word_embeddings
        self.lm_head = self.embed_tokens if is_tied else nn.Embedding(*shape, last, std=0.2)

    def empty_cache(self, positions: int) -> Cache:
        shape = (self.config.num_key_value_heads, positions, self.config.depth)
        return [(topos.zeros(shape), topos.zeros(shape)) for _ in self.layers]

    def __call__(self, cache: Cache, tokens: Array, start: int) -> tuple[Cache, Array]:
        """Takes the `tokens` from position `start`, which may be traced, and gives their logits."""
        x, updated = self.embed_tokens(tokens), []
        for layer, cached in zip(self.layers, cache, strict=True):
            x, cached = layer(x, cached, start)
            updated.append(cached)
        return updated, self.norm(x) @ self.lm_head.weight.T


def convert(name: str, array: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """From the names and the layouts of transformers to ours."""
    name = name.removeprefix("model.").replace("self_attn.", "").replace("mlp.", "")
    array = array.astype(np.float32)
    return name.replace("norm.weight", "norm.scale"), array.T if "_proj" in name else array


def load(folder: Path) -> Llama:
    like = Llama(Config.read(folder / "config.json"), topos.random.key(0))
    model: Llama = topos.restore(folder, like, convert=convert)
    return model


# It compiles twice: for the prompt, and for one token at any position.
advance = topos.jit(Llama.__call__, donate=1)


def generate(model: Llama, prompt: list[int], count: int) -> tuple[list[int], NDArray[Any]]:
    """The prompt and its likeliest next tokens, and the logits that each of those was chosen by."""
    cache, tokens, start, rows = model.empty_cache(len(prompt) + count), list(prompt), 0, []
    for _ in range(count):
        cache, logits = advance(model, cache, np.array(tokens[start:]), start)
        start = len(tokens)
        rows.append(np.asarray(logits[-1]))
        tokens.append(int(rows[-1].argmax()))
    return tokens, np.stack(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The most surprising thing about compilers is")
    parser.add_argument("--tokens", type=int, default=30)
    parser.add_argument("--model", help="a name on the hub, or a folder")
    options = parser.parse_args()
    if options.tokens < 1 or not options.prompt:
        parser.error("there must be a prompt, and at least one token to add")

    if options.model:
        folder = fetch(options.model)
        tokenizer = load_tokenizer(folder)
        model, prompt = load(folder), tokenizer.encode(options.prompt).ids
    else:
        model = Llama(Config(), topos.random.key(0))
        prompt = [byte % model.config.vocab_size for byte in options.prompt.encode()]
    tokens, stepwise = generate(model, prompt, options.tokens)
    print(tokenizer.decode(tokens) if options.model else tokens[len(prompt) :])

    _, whole = advance(model, model.empty_cache(len(tokens)), np.array(tokens), 0)
    difference = np.abs(stepwise - whole[len(prompt) - 1 : -1]).max()
    print(f"largest difference from one pass: {difference:.7f}")
    sys.exit(0 if difference <= TOLERANCE else "error: the cache gives other logits")


if __name__ == "__main__":
    main()
