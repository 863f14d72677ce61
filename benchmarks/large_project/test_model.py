import os

import pytest
import torch
import transformers
from model import forward


@pytest.fixture(scope="session")
def gpt2():
    """GPT-2 medium, with random weights: 1.4 GB."""
    with open(os.environ["LOADS"], "a") as log:
        log.write(".")
    config = transformers.GPT2Config(n_layer=24, n_embd=1024, n_head=16)
    return transformers.GPT2LMHeadModel(config).eval().requires_grad_(False)


@pytest.mark.parametrize("tokens", [1, 2, 3])
def test_forward(gpuperf, gpt2, tokens):
    gpuperf(forward, gpt2, torch.arange(tokens)[None])


def test_checked(gpuperf, gpt2):
    gpuperf.measure(forward, gpt2, torch.arange(1)[None], reference=lambda model, ids: model(ids).logits)
