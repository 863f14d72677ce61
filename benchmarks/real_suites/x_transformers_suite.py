import pytest
import torch
from x_transformers import Decoder, TransformerWrapper

OPTIONS = {
    "plain": {},
    "flash": {"attn_flash": True},
    "rotary": {"rotary_pos_emb": True, "use_rmsnorm": True, "ff_glu": True},
    "alibi": {"alibi_pos_bias": True},
    "grouped": {"attn_kv_heads": 2, "attn_qk_norm": True},
}


def model(name):
    return TransformerWrapper(
        num_tokens=256, max_seq_len=64, attn_layers=Decoder(dim=64, depth=2, heads=4, **OPTIONS[name])
    )


@torch.no_grad()
@pytest.mark.parametrize("length", [4, 64])
@pytest.mark.parametrize("name", OPTIONS)
def test_forward(gpuperf, name, length):
    gpuperf(model(name).eval(), torch.randint(256, (2, length)))


@pytest.mark.parametrize("name", ["plain", "rotary"])
def test_backward(gpuperf, name):
    net = model(name)
    gpuperf(lambda tokens: net(tokens).sum().backward(), torch.randint(256, (2, 64)))
