"""One benchmark for each captured config. These two were captured from synthetic traffic, one skewed and one flat."""

import pytest


@pytest.mark.gpuperf_replay("tbe_configs")
def test_replay(gpuperf, gpuperf_device, gpuperf_tbe_config):
    out = gpuperf(gpuperf_tbe_config.replay(gpuperf_device))
    assert out.shape == (gpuperf_tbe_config.batch_params.B, sum(gpuperf_tbe_config.dims))
