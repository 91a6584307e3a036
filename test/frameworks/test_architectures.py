"""Published architectures, as their libraries define them, with no op left to PyTorch.

The language models are narrow and shallow. They train with their dropout, from one seed.
"""

import copy

import pytest
import timm
import torch
import torchvision
import transformers

VOCABULARY, BATCH, LENGTH = 211, 3, 24
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 96,
}
DECODER = SMALL | {"num_key_value_heads": 2, "pad_token_id": 0}
SEQUENCES = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "vocab_size": VOCABULARY}
SEQUENCES |= {f"{side}_attention_heads": 4 for side in ("encoder", "decoder")}
SEQUENCES |= {f"{side}_ffn_dim": 96 for side in ("encoder", "decoder")}

TEXT = {
    "bert": ("MaskedLM", SMALL),
    "distilbert": (
        "SequenceClassification",
        {"vocab_size": VOCABULARY, "dim": 48, "n_layers": 2, "hidden_dim": 96},
    ),
    "roberta": ("TokenClassification", SMALL),
    "albert": ("MaskedLM", SMALL),
    "deberta-v2": (
        "MaskedLM",
        SMALL | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    ),
    "modernbert": ("MaskedLM", SMALL | {"pad_token_id": 0, "local_attention": 8}),
    "gpt2": ("CausalLM", {"vocab_size": VOCABULARY, "n_embd": 64, "n_layer": 2, "n_head": 4}),
    "gpt_neox": ("CausalLM", SMALL),
    "opt": ("CausalLM", SMALL | {"ffn_dim": 96, "word_embed_proj_dim": 64}),
    "llama": ("CausalLM", DECODER),
    "qwen3": ("CausalLM", DECODER | {"head_dim": 16}),
    "gemma2": ("CausalLM", DECODER | {"head_dim": 16, "sliding_window": 8}),
    "t5": (
        "Seq2SeqLM",
        {
            "vocab_size": VOCABULARY,
            "d_model": 64,
            "d_kv": 16,
            "d_ff": 96,
            "num_layers": 2,
            "decoder_start_token_id": 0,
        },
    ),
    "bart": ("Seq2SeqLM", SEQUENCES),
}
# The side of the images, and options.
TIMM = {
    "vit_tiny_patch16_224": (64, {"img_size": 64, "depth": 2}),
    "swin_tiny_patch4_window7_224": (112, {"img_size": 112, "depths": (2, 2), "num_heads": (3, 6)}),
    "convnext_atto": (64, {"depths": (1, 1, 2, 1), "drop_path_rate": 0.2}),
    "efficientnet_b0": (64, {"drop_rate": 0.2}),
    "mixer_s32_224": (64, {"img_size": 64}),
    "regnety_002": (64, {}),
}
TORCHVISION = {
    "resnet18": 64,
    "mobilenet_v3_small": 64,
    "shufflenet_v2_x0_5": 64,
    "squeezenet1_1": 64,
}


def check(model, find_loss):
    """The loss and each gradient are within 1e-4 of their scale."""
    twin = copy.deepcopy(model.train())
    compiled = torch.compile(twin, backend="topos", options={"strict": True})
    losses = []
    for run in (model, compiled):
        torch.manual_seed(1)
        losses.append(find_loss(run))
        losses[-1].backward()
    torch.testing.assert_close(losses[1], losses[0], rtol=1e-4, atol=0)

    gradients = [
        {name: p.grad for name, p in m.named_parameters() if p.grad is not None}
        for m in (model, twin)
    ]
    assert gradients[1].keys() == gradients[0].keys()
    # What should be 0, as for a bias before a norm, is rounding noise of the others' size.
    noise = 1e-2 * max(slope.abs().max() for slope in gradients[0].values())
    for name, wanted in gradients[0].items():
        error = (gradients[1][name] - wanted).abs().max()
        assert error <= 1e-4 * max(wanted.abs().max(), noise), name
    torch.testing.assert_close(
        dict(twin.named_buffers()), dict(model.named_buffers()), rtol=1e-4, atol=1e-4
    )
    assert torch._dynamo.utils.counters["stats"]["calls_captured"] > 20


@pytest.fixture(autouse=True)
def start_afresh():
    torch.manual_seed(0)
    torch._dynamo.utils.counters.clear()


@pytest.mark.parametrize("name", TEXT)
def test_transformers(name):
    head, options = TEXT[name]
    config = transformers.AutoConfig.for_model(name, **options)
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
    tokens = torch.randint(3, VOCABULARY, (BATCH, LENGTH))
    mask = (torch.arange(LENGTH) < torch.tensor([[LENGTH], [17], [9]])).long()
    labels = {"SequenceClassification": tokens[:, 0] % 2, "TokenClassification": tokens % 2}
    given = {"attention_mask": mask, "labels": labels.get(head, tokens.where(mask > 0, -100))}
    check(model, lambda run: run(input_ids=tokens, **given).loss)


def check_classifier(model, side):
    images, labels = torch.randn(4, 3, side, side), torch.arange(4)
    # In float32, rounding now and then puts one of a million entries on the other side of a kink,
    # in eager mode as often as in Topos. That changes a gradient by far more than 1e-4.
    if any(isinstance(layer, torch.nn.ReLU) for layer in model.modules()):
        model, images = model.double(), images.double()
    check(model, lambda run: torch.nn.functional.cross_entropy(run(images), labels))


@pytest.mark.parametrize("name", TIMM)
def test_timm(name):
    side, options = TIMM[name]
    check_classifier(timm.create_model(name, num_classes=10, **options), side)


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision(name):
    check_classifier(torchvision.models.get_model(name, num_classes=10), TORCHVISION[name])
