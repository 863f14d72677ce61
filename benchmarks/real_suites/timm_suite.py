import pytest
import timm.optim
import torch

MODELS = (
    "test_resnet", "test_vit", "test_vit3", "test_convnext", "test_efficientnet", "test_efficientnet_gn",
    "test_byobnet", "test_nfnet", "test_mambaout", "mobilenetv4_conv_small_035", "regnetx_002", "efficientvit_m0",
)  # fmt: skip
SMALL = {"img_size": 64, "depth": 2, "embed_dim": 96, "num_heads": 3}
TRANSFORMERS = (
    "eva02_tiny_patch14_224",
    "vit_small_patch16_rope_224",
    "beit_base_patch16_224",
    "deit3_small_patch16_224",
)


@torch.no_grad()
@pytest.mark.parametrize("name", MODELS)
def test_model(gpuperf, name):
    model = timm.create_model(name).eval()
    gpuperf(model, torch.rand(1, *model.pretrained_cfg["input_size"]))


@torch.no_grad()
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformer(gpuperf, name):
    gpuperf(timm.create_model(name, **SMALL).eval(), torch.rand(4, 3, 64, 64))


@pytest.mark.parametrize("name", ["adamwlegacy", "lamb", "lion", "muon", "adafactorbv", "adopt", "nadamw", "sgdw"])
def test_optimizer(gpuperf, name):
    model = timm.create_model("test_vit")
    model(torch.rand(1, 3, 160, 160)).sum().backward()
    gpuperf(timm.optim.create_optimizer_v2(model, name, lr=1e-6).step)
