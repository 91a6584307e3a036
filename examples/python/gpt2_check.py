"""Compares the GPT-2 example with transformers, in results and speed: `make check-gpt2`."""

import importlib
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from gpt2 import MODEL, Gpt2
from hub import fetch

PROMPT = "The most surprising thing about compilers is"
TOLERANCE = 1e-3
TOKENS = 50


def decode(torch: Any, model: Any, tokens: Any) -> Iterator[int]:
    """PyTorch's greedy decoding, without the overhead of `generate`."""
    cache = None
    with torch.inference_mode():
        for _ in range(TOKENS):
            output = model(tokens, past_key_values=cache, use_cache=True)
            cache, tokens = output.past_key_values, output.logits[:, -1:].argmax(-1)
            yield int(tokens)


def tokens_per_second(tokens: Iterator[int]) -> float:
    """From the median time between tokens, which leaves the prompt out."""
    # The other engine's threads must have stopped spinning.
    time.sleep(0.5)
    times = [time.perf_counter() for _ in tokens]
    return 1 / statistics.median(end - start for start, end in pairwise(times))


def main() -> None:
    # These are not among the project's dependencies, so the type checker does not see them.
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    theirs = transformers.GPT2LMHeadModel.from_pretrained(MODEL).eval()
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt")
    with torch.no_grad():
        their_logits = theirs(**prompt).logits[0].numpy()
        generated = theirs.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)

    ours, tokens = Gpt2(fetch(MODEL)), prompt["input_ids"][0]
    _, logits = ours.advance(ours.empty_cache(len(tokens) + TOKENS), tokens, 0)
    difference = np.abs(logits - their_logits).max()
    pairs = zip(ours.generate(tokens.tolist(), TOKENS), generated[0, len(tokens) :], strict=True)
    same = sum(mine == int(other) for mine, other in pairs)

    print(f"largest difference in logits: {difference:.1e}")
    print(f"equal greedy tokens: {same} of {TOKENS}")
    print(f"compilations: {ours.advance.cache_size()}")
    rounds = [
        (
            tokens_per_second(ours.generate(tokens.tolist(), TOKENS)),
            tokens_per_second(decode(torch, theirs, tokens[None])),
        )
        for _ in range(3)
    ]
    mine, other = np.median(rounds, axis=0)
    print(f"tokens per second: Topos {mine:.1f}, PyTorch {other:.1f}, ratio {mine / other:.2f}")
    sys.exit(0 if difference <= TOLERANCE and same == TOKENS else 1)


if __name__ == "__main__":
    main()
