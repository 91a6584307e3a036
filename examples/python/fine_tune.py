"""Fine-tunes all-MiniLM-L6-v2 to classify sentences, with a new head and frozen embeddings.

It holds back every fourth sentence of each label, and checks that it beats guessing on those.
"""

import argparse
import csv
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hub import fetch, load_tokenizer
from numpy.typing import NDArray

import topos
from topos import Array, nn, optim

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SAMPLE = Path(__file__).with_name("requests.tsv")
BATCH, MOST_TOKENS = 12, 128
RATE, HEAD_SCALE, SMOOTHING = 5e-5, 100.0, 0.1

# The parts of transformers' names, and ours for them. The order matters.
NAMES = {
    r"encoder\.layer": "layers",
    r"attention\.self": "attention",
    r"attention\.output\.dense": "attention.output",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"intermediate\.dense": "up",
    r"output\.dense": "down",
    r"output\.LayerNorm|LayerNorm": "norm",
    r"_embeddings": "",
    r"norm\.weight": "norm.scale",
    r"norm\.bias": "norm.shift",
}


class Embeddings(nn.Module):
    def __init__(self, config: dict[str, Any], key: Array) -> None:
        width, keys = config["hidden_size"], topos.random.split(key, 3)
        self.word = nn.Embedding(config["vocab_size"], width, keys[0])
        self.position = nn.Embedding(config["max_position_embeddings"], width, keys[1])
        self.token_type = nn.Embedding(config["type_vocab_size"], width, keys[2])
        self.norm = nn.LayerNorm(width, eps=config["layer_norm_eps"])

    def __call__(self, tokens: Array) -> Array:
        places = self.position.weight[: tokens.shape[1]]
        return self.norm(self.word(tokens) + self.token_type.weight[0] + places)


class Block(nn.Module):
    def __init__(self, config: dict[str, Any], key: Array) -> None:
        width, inner = config["hidden_size"], config["intermediate_size"]
        keys, heads = topos.random.split(key, 3), config["num_attention_heads"]
        rate = config["attention_probs_dropout_prob"]
        self.attention = nn.MultiHeadAttention(width, heads, keys[0], dropout=rate)
        self.attention_norm = nn.LayerNorm(width, eps=config["layer_norm_eps"])
        self.up, self.down = nn.Linear(width, inner, keys[1]), nn.Linear(inner, width, keys[2])
        self.norm = nn.LayerNorm(width, eps=config["layer_norm_eps"])
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])

    def __call__(self, x: Array, mask: Array) -> Array:
        attended = self.attention(x, mask=mask[:, None, None, :])
        x = self.attention_norm(x + self.dropout(attended))
        return self.norm(x + self.dropout(self.down(nn.gelu(self.up(x)))))


class Classifier(nn.Module):
    def __init__(self, config: dict[str, Any], classes: int, key: Array) -> None:
        first, last, *others = topos.random.split(key, 2 + config["num_hidden_layers"])
        self.embeddings = Embeddings(config, first)
        self.layers = [Block(config, own) for own in others]
        self.head = nn.Linear(config["hidden_size"], classes, last)

    def __call__(self, tokens: Array, mask: Array) -> Array:
        x = self.embeddings(tokens)
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(topos.where(mask[..., None], x, 0).sum(1) / mask.sum(1, keepdims=True))


def convert(name: str, array: NDArray[Any]) -> tuple[str, NDArray[Any]] | None:
    """From the names and the layouts of transformers to ours."""
    if name.startswith("pooler.") or name.endswith("position_ids"):
        return None
    for pattern, replacement in NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name, array.T if name.startswith("layers.") else array


def load(folder: Path, classes: int) -> Classifier:
    """A warning names the head, which keeps its random values."""
    config = json.loads((folder / "config.json").read_text())
    like = Classifier(config, classes, topos.random.key(0))
    model: Classifier = topos.restore(folder, like, partial=True, convert=convert)
    return model


class Batch(NamedTuple):
    tokens: NDArray[Any]
    mask: NDArray[Any]
    labels: NDArray[Any]

    def take(self, rows: NDArray[Any]) -> "Batch":
        return Batch(*(column[rows] for column in self))


def read(path: Path, encode: Callable[[str], list[int]]) -> Batch:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = [row for row in lines if "".join(row).strip() and not row[0].startswith("#")]
    if wrong := [row for row in rows if len(row) != 2]:
        sys.exit(f"error: {path}: expected a label, a tab and a sentence, not {wrong[0]}")
    labels = np.unique([label.strip() for label, _ in rows], return_inverse=True)[1]
    counts = np.bincount(labels)
    if len(counts) < 2 or counts.min() < 4:
        sys.exit(f"error: {path} needs two labels or more, and four sentences of each")
    encoded = [encode(text)[:MOST_TOKENS] for _, text in rows]
    lengths = np.array([len(each) for each in encoded])
    tokens = np.zeros((len(rows), lengths.max()), np.int32)
    for row, each in zip(tokens, encoded, strict=True):
        row[: len(each)] = each
    return Batch(tokens, np.arange(lengths.max()) < lengths[:, None], labels)


def freeze(tree: Classifier) -> Classifier:
    """A model or its gradients, without the embeddings."""
    frozen: Classifier = topos.tree.map_with_path(
        lambda name, x: None if name.startswith("embeddings.") else x, tree
    )
    return frozen


optimizer = optim.AdamW(RATE, rate_scale=lambda name: HEAD_SCALE if "head." in name else 1.0)


@topos.jit(donate=(0, 1), static=3)
def step(
    model: Classifier, state: optim.State, batch: Batch, train: bool
) -> tuple[Classifier, optim.State, Array]:
    def loss(model: Classifier) -> Array:
        key = topos.random.fold_in(topos.random.key(1), state.count)
        logits, _ = model.apply(batch.tokens, batch.mask, train=train, key=key)
        return nn.cross_entropy(logits, batch.labels, label_smoothing=SMOOTHING)

    value, grads = topos.value_and_grad(loss)(model)
    return *optimizer.update(model, freeze(grads), state), value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    lines = "a file whose lines have a label, a tab and a sentence"
    parser.add_argument("sentences", nargs="?", type=Path, default=SAMPLE, help=lines)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    options = parser.parse_args()

    folder = fetch(options.model)
    tokenizer = load_tokenizer(folder)
    data = read(options.sentences, lambda text: list(tokenizer.encode(text).ids))
    classes = data.labels.max() + 1
    held = np.concatenate([np.flatnonzero(data.labels == c)[3::4] for c in range(classes)])
    taught = np.setdiff1d(np.arange(len(data.labels)), held)

    model, rng = load(folder, classes), np.random.default_rng(0)
    state = optimizer.init(freeze(model))
    for number in range(options.steps):
        model, state, loss = step(model, state, data.take(rng.choice(taught, BATCH)), True)
        print(f"step {number + 1}: loss {loss:.3f}")

    test, predict = data.take(held), topos.jit(Classifier.__call__)
    starts = range(0, len(held), BATCH)
    logits = [predict(model, test.tokens[i : i + BATCH], test.mask[i : i + BATCH]) for i in starts]
    accuracy = (np.concatenate(logits).argmax(-1) == test.labels).mean()
    guessing = np.bincount(test.labels).max() / len(held)
    print(f"test accuracy: {100 * accuracy:.1f}%, against {100 * guessing:.1f}% by guessing")
    sys.exit(0 if accuracy > guessing else "error: the model has learned nothing")


if __name__ == "__main__":
    main()
