"""The examples beside transformers: `make check-pytorch`."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/python"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.mark.parametrize("is_tied", [False, True])
def test_llama_has_the_logits_and_the_tokens_of_transformers(example, is_tied, tmp_path):
    llama = example("llama")
    torch.manual_seed(0)
    sizes = {"vocab_size": 90, "hidden_size": 48, "intermediate_size": 100, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "rope_theta": 500.0}
    config = transformers.LlamaConfig(
        **sizes, **heads, initializer_range=0.3, tie_word_embeddings=is_tied
    )
    theirs = transformers.LlamaForCausalLM(config).eval()
    theirs.save_pretrained(tmp_path)

    prompt = [5, 17, 3, 88, 41]
    tokens, logits = llama.generate(llama.load(tmp_path), prompt, 20)
    with torch.no_grad():
        expected = theirs(torch.tensor([tokens])).logits[0, len(prompt) - 1 : -1]
    np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-4)
    assert tokens[len(prompt) :] == expected.argmax(-1).tolist()


def test_fine_tuning_follows_the_losses_of_pytorch(example):
    tuning = example("fine_tune")
    folder = tuning.fetch(tuning.MODEL)
    data = tuning.read(tuning.SAMPLE, transformers.AutoTokenizer.from_pretrained(folder).encode)
    with pytest.warns(
        UserWarning, match=r"part: 'head.weight' is missing; 'head.bias' is missing$"
    ):
        model = tuning.load(folder, 4)
    state = tuning.optimizer.init(tuning.freeze(model))

    theirs = transformers.AutoModel.from_pretrained(folder).eval()
    head = [torch.tensor(array, requires_grad=True) for array in model.head.parameters()]
    groups = [{"params": theirs.encoder.parameters()}]
    groups += [{"params": head, "lr": tuning.RATE * tuning.HEAD_SCALE}]
    optimizer = torch.optim.AdamW(groups, tuning.RATE)
    rng, losses = np.random.default_rng(0), []
    for _ in range(10):
        batch = data.take(rng.choice(len(data.labels), tuning.BATCH))
        tokens, mask, labels = map(torch.tensor, batch)
        x = theirs(tokens, mask).last_hidden_state
        logits = (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True) @ head[0] + head[1]
        loss = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=tuning.SMOOTHING)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        model, state, ours = tuning.step(model, state, batch, False)
        losses.append((ours, loss.item()))
    np.testing.assert_allclose(*np.transpose(losses), rtol=1e-3)
    assert losses[-1][0] < 0.7 * losses[0][0]
