"""Models as their libraries define them, in PyTorch's own loop with its own optimizer."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from workloads import ADAM_RATE

# A model, its optimizer, and its loss given what runs the model.
Training = tuple[torch.nn.Module, torch.optim.Optimizer, Callable[[Any], torch.Tensor]]


def minilm() -> Training:
    import transformers

    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes))
    batch = {
        "input_ids": torch.randint(30522, (16, 128)),
        "attention_mask": (torch.arange(128) < torch.randint(64, 129, (16, 1))).long(),
        "labels": torch.randint(2, (16,)),
    }
    optimizer = torch.optim.AdamW(model.parameters(), ADAM_RATE / 10, fused=True)
    return model, optimizer, lambda run: run(**batch).loss


def gpt2() -> Training:
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    tokens = torch.randint(50257, (2, 256))
    optimizer = torch.optim.AdamW(model.parameters(), ADAM_RATE / 10, fused=True)
    return model, optimizer, lambda run: run(input_ids=tokens, labels=tokens).loss


def resnet18() -> Training:
    import torchvision

    # PyTorch's convolutions are fastest with channels last.
    model = torchvision.models.resnet18().to(memory_format=torch.channels_last)
    images = torch.randn(8, 3, 224, 224).to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (8,))
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, fused=True)
    return model, optimizer, lambda run: F.cross_entropy(run(images), labels)


def make_step(name: str, engine: str) -> Callable[[], float]:
    torch.manual_seed(0)
    model, optimizer, find_loss = {"minilm": minilm, "gpt2": gpt2, "resnet18": resnet18}[name]()
    run = model.train()
    if engine == "topos":
        run = torch.compile(model, backend="topos", options={"strict": True})
    elif engine == "torch.compile":
        run = torch.compile(model)

    def step() -> float:
        optimizer.zero_grad()
        loss = find_loss(run)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
