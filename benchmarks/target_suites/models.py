"""A training step of ten public models, with random weights."""

import pytest
import torch
import torchvision
import transformers

VISION = ("resnet18", "mobilenet_v3_small", "convnext_tiny", "vit_b_32", "squeezenet1_1")
SIZES = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {
    "gpt2": (transformers.AutoModelForCausalLM, SIZES),
    "llama": (transformers.AutoModelForCausalLM, SIZES | {"intermediate_size": 512}),
    "mistral": (transformers.AutoModelForCausalLM, SIZES | {"intermediate_size": 512, "num_key_value_heads": 2}),
    "bert": (transformers.AutoModelForMaskedLM, SIZES),
    "t5": (transformers.AutoModelForSeq2SeqLM, SIZES | {"num_decoder_layers": 2, "decoder_start_token_id": 0}),
}


@pytest.mark.parametrize("name", [*VISION, *TEXT])
@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_step(gpuperf, mode, name):
    torch.compiler.reset()
    with torch.device("cuda"):
        tokens, images, labels = torch.randint(1000, (8, 128)), torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))
    if name in VISION:
        model = torchvision.models.get_model(name).cuda()
    else:
        model = TEXT[name][0].from_config(transformers.AutoConfig.for_model(name, **TEXT[name][1])).cuda().train()
    optimizer = torch.optim.AdamW(model.parameters())
    forward = torch.compile(model) if mode == "compiled" else model

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            if name in VISION:
                loss = torch.nn.functional.cross_entropy(forward(images), labels)
            else:
                loss = forward(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    gpuperf(step)
