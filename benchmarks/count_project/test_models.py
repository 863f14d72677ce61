import gpt
import resnet
import torch
import train


@torch.no_grad()
def test_gpt(gpuperf):
    gpuperf(gpt.GPT().eval(), torch.randint(512, (4, 256)))


@torch.no_grad()
def test_score(gpuperf):
    gpuperf(lambda batches: [gpt.compiled_score(each) for each in batches], [torch.rand(n, 512) for n in (20, 30, 40)])


@torch.no_grad()
def test_resnet(gpuperf):
    gpuperf(resnet.ResNet().eval(), torch.rand(8, 3, 64, 64))


def test_step(gpuperf):
    model = gpt.GPT()
    gpuperf(train.step, model, torch.optim.AdamW(model.parameters()), torch.randint(512, (4, 129)))
