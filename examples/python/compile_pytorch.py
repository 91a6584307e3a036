"""Fine-tunes all-MiniLM-L6-v2 in PyTorch, once as it is and once with one more line.

It checks that Topos follows the losses of eager mode, dropout included, and times both.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch
import transformers
from fine_tune import MODEL, SAMPLE, read
from hub import fetch

BATCH, RATE, TOLERANCE = 12, 1e-4, 1e-3


def train(folder: Path, steps: int, uses_topos: bool) -> tuple[list[float], float]:
    """The losses, and the median time of a step."""
    encode = transformers.AutoTokenizer.from_pretrained(folder).encode
    tokens, mask, labels = map(torch.tensor, read(SAMPLE, encode))
    torch.manual_seed(0)
    classifier = transformers.AutoModelForSequenceClassification
    model = classifier.from_pretrained(folder, num_labels=int(labels.max()) + 1).train()
    if uses_topos:
        model = torch.compile(model, backend="topos")

    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    losses, times = [], []
    for _ in range(steps):
        start, rows = time.perf_counter(), torch.randint(len(labels), (BATCH,))
        loss = model(
            input_ids=tokens[rows].long(), attention_mask=mask[rows], labels=labels[rows]
        ).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        times.append(time.perf_counter() - start)
    return losses, statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    folder = fetch(options.model)
    (eager, eager_time), (ours, our_time) = (train(folder, options.steps, x) for x in (False, True))
    for number, pair in enumerate(zip(eager, ours, strict=True), 1):
        print("step {}: loss {:.5f} in eager mode, {:.5f} with Topos".format(number, *pair))
    print(
        f"a step takes {eager_time * 1e3:.0f} ms in eager mode, {our_time * 1e3:.0f} ms with Topos"
    )
    if any(abs(a - b) > TOLERANCE * a for a, b in zip(eager, ours, strict=True)):
        sys.exit("error: the losses differ")


if __name__ == "__main__":
    main()
