"""Finds the files of a released model."""

from pathlib import Path

import tokenizers
from huggingface_hub import snapshot_download


def fetch(model: str) -> Path:
    """The folder `model`, or else that model from the Hugging Face hub."""
    if Path(model).is_dir():
        return Path(model)
    files = ["config.json", "model*.safetensors*", "tokenizer.json"]
    return Path(snapshot_download(model, allow_patterns=files))


def load_tokenizer(folder: Path) -> "tokenizers.CompiledTokenizer":
    tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json")
    # Some files ask for padding to a fixed length.
    tokenizer.padding = None
    return tokenizer.compile()
