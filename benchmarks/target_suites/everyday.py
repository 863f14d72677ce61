"""Lines of everyday GPU code, each as a benchmark. They were written before any had been run on a target."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

LINES = """
x + x * 2
x.half() @ x.half()
x @ x
x.double() @ x.double()
x.bfloat16()[None].expand(4, -1, -1) @ x.bfloat16()
x @ x[0]
x[0].dot(x[1])
torch.einsum("ij,kj->ik", x, x)
F.linear(x.half(), x.half(), x[0].half())
torch._int_mm(x.to(torch.int8), x.to(torch.int8).t())
torch._scaled_mm(x.to(torch.float8_e4m3fn), x.to(torch.float8_e4m3fn).t(), x[0, 0], x[0, 0], out_dtype=torch.bfloat16)
x.softmax(-1).log()
F.layer_norm(x, (128,))
F.rms_norm(x, (128,))
F.group_norm(image, 4)
F.gelu(x) + F.silu(x)
F.dropout(x, 0.1)
x.sum(0) + x.mean(1) + x.std(0)
x.cumsum(0).cumprod(1)
x.sort(-1)
x.flatten().sort()
x.topk(5)
x.argmax(-1)
x.median(-1)
torch.quantile(x, 0.9)
x[ids]
x.gather(0, ids[None].expand(128, -1))
x.clone().scatter_add_(1, ids[None].expand(128, -1), x)
x.clone().index_add_(0, ids, x[:32])
x.clone().index_put_((ids,), x[:32], accumulate=True)
x.masked_fill(x > 0, 1)
torch.where(x > 0, x, 0)
x[x > 0]
x.nonzero()
ids.unique()
torch.bincount(ids)
torch.searchsorted(x[0].sort().values, x[1])
ids.repeat_interleave(ids)
F.one_hot(ids, 128)
torch.cat([x, x]).roll(1, 0).flip(1).tril()
torch.stack([x, x]).permute(2, 0, 1).contiguous()
torch.randn(1000, device="cuda") + torch.rand(1000, device="cuda")
torch.randperm(1000, device="cuda")
torch.multinomial(x.softmax(-1), 1)
torch.distributions.Categorical(logits=x).sample()
torch.distributions.Normal(x, x.exp()).rsample()
x.sum().item()
x.cpu().numpy()
x[0].tolist()
print(x)
torch.tensor([1, 2, 3], device="cuda")
torch.ones(1000).pin_memory().to("cuda", non_blocking=True)
torch.special.erfinv(x) + torch.lgamma(x)
torch.cdist(x, x)
torch.fft.rfft(x)
torch.fft.ifft2(torch.fft.fft2(image))
torch.stft(x[0], 32, window=torch.hann_window(32, device="cuda"), return_complex=True)
torch.linalg.inv(x)
torch.linalg.solve(x, x)
torch.linalg.cholesky(x @ x.T)
torch.linalg.svd(x)
torch.linalg.eigh(x)
torch.linalg.qr(x)
torch.linalg.det(x[:8, :8])
torch.sparse.mm(x.to_sparse(), x)
train(nn.Conv1d(8, 8, 3), image[:, :, 0])
train(nn.Conv2d(8, 16, 3, padding=1), image)
train(nn.Conv2d(8, 8, 3, groups=8), image)
train(nn.Conv2d(8, 16, 3).half().to(memory_format=torch.channels_last), image.half())
train(nn.Conv3d(4, 4, 3), image[None])
train(nn.ConvTranspose2d(8, 4, 4, 2), image)
with torch.backends.cudnn.flags(enabled=True, benchmark=True): train(nn.Conv2d(8, 8, 5), image)
train(nn.BatchNorm2d(8), image)
train(nn.BatchNorm2d(8).eval(), image)
train(nn.InstanceNorm2d(8, affine=True), image)
train(nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)), image)
train(nn.Upsample(scale_factor=2, mode="bilinear"), image)
F.grid_sample(image, F.affine_grid(x[:4, :6].view(4, 2, 3), image.shape, align_corners=True), align_corners=True)
train(nn.LSTM(16, 32, 2, dropout=0.1, bidirectional=True), image[0])
train(nn.LSTM(16, 32, proj_size=8), image[0])
train(nn.GRU(16, 32, batch_first=True).half(), image[0].half())
train(nn.RNN(16, 32), nn.utils.rnn.pack_padded_sequence(image[0, :, :2], [8, 3]))
train(nn.Embedding(128, 16), ids)
train(nn.Embedding(128, 16), ids.repeat(200))
train(nn.EmbeddingBag(128, 16, mode="sum"), ids, torch.arange(0, 32, 4, device="cuda"))
train(nn.TransformerEncoderLayer(16, 2, batch_first=True), image[0])
F.scaled_dot_product_attention(q, q, q, is_causal=True).sum().backward()
with sdpa_kernel(SDPBackend.FLASH_ATTENTION): F.scaled_dot_product_attention(q, q, q, dropout_p=0.1).sum().backward()
with sdpa_kernel(SDPBackend.CUDNN_ATTENTION): F.scaled_dot_product_attention(q, q, q).sum().backward()
F.scaled_dot_product_attention(q.float(), q.float(), q.float(), attn_mask=x > 0).sum().backward()
F.cross_entropy(x.requires_grad_()[:32], ids, label_smoothing=0.1).backward()
F.ctc_loss(image[0].log_softmax(-1), ids.view(16, 2), [8] * 16, [2] * 16)
step(torch.optim.SGD, momentum=0.9)
step(torch.optim.AdamW, fused=True)
step(torch.optim.Adam, foreach=True)
with torch.autocast("cuda", torch.bfloat16): train(nn.Linear(128, 8), x)
scaled_step()
checkpoint(torch.sin, x.requires_grad_(), use_reentrant=False).sum().backward()
with torch.cuda.stream(side): side.wait_stream(torch.cuda.default_stream()); (x * 2).record_stream(side)
graphed(lambda: (x @ x).relu()).replay()
""".strip().splitlines()


def train(module, *inputs):
    first = inputs[0]
    is_float = isinstance(first, torch.Tensor) and first.is_floating_point()
    out = module.cuda()(first.detach().requires_grad_() if is_float else first, *inputs[1:])
    while isinstance(out, tuple):
        out = out[0]
    out.sum().backward()


def step(kind, **options):
    model = nn.Linear(8, 8, device="cuda")
    train(model, torch.ones(4, 8, device="cuda"))
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    kind(model.parameters(), lr=0.1, **options).step()


def scaled_step():
    model, scaler = nn.Linear(8, 8, device="cuda"), torch.amp.GradScaler()
    scaler.scale(model(torch.ones(4, 8, device="cuda")).sum()).backward()
    scaler.step(torch.optim.SGD(model.parameters(), lr=0.1))
    scaler.update()


def graphed(function):
    function()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function()
    return graph


@pytest.mark.parametrize("line", LINES)
def test_line(gpuperf, line):
    names = {
        "x": torch.randn(128, 128, device="cuda"),
        "image": torch.randn(4, 8, 16, 16, device="cuda"),
        "ids": torch.randint(128, (32,), device="cuda"),
        "q": torch.randn(2, 4, 128, 64, device="cuda", dtype=torch.float16, requires_grad=True),
        "side": torch.cuda.Stream(),
    }
    names |= globals() | {"F": F, "SDPBackend": SDPBackend, "sdpa_kernel": sdpa_kernel, "checkpoint": checkpoint}
    code = compile(line, "<line>", "exec")
    gpuperf(lambda: exec(code, names))
