"""Generates text with GPT-2, from the weights that OpenAI released."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from hub import fetch, load_tokenizer
from tqdm import tqdm

import topos
from topos import Array, nn

MODEL = "openai-community/gpt2"

# The keys and the values of each layer, as [heads, positions, depth].
Cache = list[tuple[Array, Array]]


class Gpt2:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = topos.restore(folder)
        # The weights are closed over, and the cache is updated in place.
        sizes = {"cache": (None, "positions"), "tokens": ("count",)}
        self.advance = topos.jit(self._advance, donate=0, dynamic=sizes)

    def empty_cache(self, positions: int) -> Cache:
        if positions > self.config["n_positions"]:
            raise ValueError(f"the model sees {self.config['n_positions']} tokens, not {positions}")
        heads = self.config["n_head"]
        shape = (heads, positions, self.config["n_embd"] // heads)
        return [(topos.zeros(shape), topos.zeros(shape)) for _ in range(self.config["n_layer"])]

    def _linear(self, name: str, x: Array) -> Any:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _norm(self, name: str, x: Array) -> Array:
        scale, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, scale, shift, self.config["layer_norm_epsilon"])

    def _advance(self, cache: Cache, tokens: Array, start: int) -> tuple[Cache, Array]:
        """Takes the `tokens` from position `start`, which is traced, and gives their logits."""
        count = tokens.shape[0]
        positions = start + topos.arange(count)
        x = topos.gather(self.weights["wte.weight"], tokens)
        x = x + topos.gather(self.weights["wpe.weight"], positions)
        updated = []
        for layer, (keys, values) in enumerate(cache):
            heads, length, depth = keys.shape
            qkv = self._linear(f"h.{layer}.attn.c_attn", self._norm(f"h.{layer}.ln_1", x))
            q, k, v = qkv.reshape(count, 3, heads, depth).transpose(1, 2, 0, 3)
            keys = topos.dynamic_update_slice(keys, k, (0, start, 0))
            values = topos.dynamic_update_slice(values, v, (0, start, 0))
            updated.append((keys, values))
            attended = nn.attention(q, keys, values, topos.arange(length) <= positions[:, None])
            x = x + self._linear(f"h.{layer}.attn.c_proj", attended.swapaxes(0, 1).reshape(x.shape))
            hidden = self._linear(f"h.{layer}.mlp.c_fc", self._norm(f"h.{layer}.ln_2", x))
            x = x + self._linear(f"h.{layer}.mlp.c_proj", nn.gelu(hidden, approximate=True))
        return updated, topos.einsum("tw,vw->tv", self._norm("ln_f", x), self.weights["wte.weight"])

    def generate(
        self, prompt: Sequence[int], count: int, temperature: float = 0, seed: int = 0
    ) -> Iterator[int]:
        """One compilation serves any prompt, each further token, and a cache of any length."""
        cache, tokens, start = self.empty_cache(len(prompt) + count), list(prompt), 0
        rng = np.random.default_rng(seed)
        for _ in range(count):
            cache, logits = self.advance(cache, np.array(tokens), start)
            scores = np.asarray(logits[-1])
            if temperature > 0:
                scores = scores / temperature + rng.gumbel(size=len(scores))
            start, tokens = start + len(tokens), [int(scores.argmax())]
            yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The most surprising thing about compilers is")
    parser.add_argument("--tokens", type=int, default=50)
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    options = parser.parse_args()

    folder = fetch(options.model)
    model = Gpt2(folder)
    tokenizer = load_tokenizer(folder)
    prompt = tokenizer.encode(options.prompt).ids or [model.config["bos_token_id"]]
    tokens = model.generate(prompt, options.tokens, options.temperature, options.seed)
    print(tokenizer.decode([*prompt, *tqdm(tokens, total=options.tokens, unit="token")]))


if __name__ == "__main__":
    main()
