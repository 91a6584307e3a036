"""Compares the GPT-2 example with Hugging Face transformers. `make check-gpt2` runs it."""

import importlib
import sys

import numpy as np
from gpt2 import MODEL, Gpt2, fetch

PROMPT = "The most surprising thing about compilers is"
TOLERANCE = 1e-3
TOKENS = 50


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
    sys.exit(0 if difference <= TOLERANCE and same == TOKENS else 1)


if __name__ == "__main__":
    main()
