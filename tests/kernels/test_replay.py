"""One benchmark for each captured config. These two were captured from synthetic traffic, one skewed and one flat."""

import itertools

import pytest
import torch


@pytest.mark.gpuperf_replay("tbe_configs")
def test_replay(gpuperf, gpuperf_device, gpuperf_tbe_config):
    config = gpuperf_tbe_config
    table = torch.nn.EmbeddingBag(config.E, config.D, mode="sum", include_last_offset=True, device=gpuperf_device)
    requests = itertools.cycle(config.requests(8, seed=0, device=gpuperf_device))

    def lookup():
        request = next(requests)  # Other ids each time, or the same rows would stay in the cache.
        return table(request.indices, request.offsets)

    with torch.no_grad():
        assert gpuperf(lookup).shape == (config.batch_params.B, config.D)


@pytest.mark.gpuperf_replay("tbe_configs")
def test_ready_made_replay(gpuperf, gpuperf_device, gpuperf_tbe_config):
    out = gpuperf(gpuperf_tbe_config.replay(gpuperf_device))
    assert out.shape == (gpuperf_tbe_config.batch_params.B, sum(gpuperf_tbe_config.dims))
