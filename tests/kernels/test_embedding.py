"""Two measurements in one test, the second with a name and an untimed `setup`."""

import torch


def test_embedding_bag(gpuperf, gpuperf_device, randn, sized):
    rows, dim, bags, length = sized(cpu=(10_000, 64, 512, 20), gpu=(1_000_000, 128, 16384, 40))
    table = torch.nn.EmbeddingBag(rows, dim, mode="sum", device=gpuperf_device)
    indices = torch.randint(rows, (bags * length,), device=gpuperf_device)
    offsets = torch.arange(0, bags * length, length, device=gpuperf_device)

    out = gpuperf(table, indices, offsets)
    assert out.shape == (bags, dim)

    grad = randn(bags, dim, dtype=out.dtype)
    # Without the setup, every call after the first would also add to the previous gradient.
    gpuperf.measure(lambda: out.backward(grad, retain_graph=True), name="backward", setup=table.zero_grad)
    assert table.weight.grad.shape == (rows, dim)
