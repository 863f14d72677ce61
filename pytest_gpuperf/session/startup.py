"""Switching the plugin on: one object measures in the process that runs tests, and one gathers and writes."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from . import options
from .benchmark_fixture import adoption, flags
from .request import IN_STEP, MEASURER

if TYPE_CHECKING:
    from .context import Context


IN_PLACE_OF_THE_GATE = pytest.StashKey[Callable[["Context"], object]]()
"""Makes a plugin that measures for another end."""


class Startup:
    def __init__(self, config: pytest.Config) -> None:
        with options.as_usage_error():
            options.resolve(config)
            flags.refuse_conflicts(config)
        config.pluginmanager.register(adoption.Adopter(config), "gpuperf-adopter")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        with options.as_usage_error(), warnings.catch_warnings():
            warnings.simplefilter("default")  # Under `filterwarnings = error`, torch's import warnings are not ours.
            from ..devices.choice import local_rank
            from .context import Context
            from .device_errors import DeviceErrors
            from .output.collection import Collection
            from .output.controller import Controller
            from .ranks import Ranks
            from .runner import Runner
            from .target.hooks import OnTarget
            from .unsettled import Unsettled

            context = Context(config)
            if (earlier := config.getoption("gpuperf_unsettled")) is not None:
                config.pluginmanager.register(Unsettled(context, earlier), "gpuperf-unsettled")
        if hasattr(config, "workerinput") or local_rank() is not None:
            context.device.select()  # Before collection, since a test module may make tensors as it is imported.
        # Registered first, so that its wrappers run inside the runner's: a lost device comes before any verdict.
        config.pluginmanager.register(DeviceErrors(context.device), "gpuperf-device-errors")
        if context.device.target:
            config.pluginmanager.register(OnTarget(config, context.baselines), "gpuperf-on-target")
        if other := config.stash.get(IN_PLACE_OF_THE_GATE, None):
            config.pluginmanager.register(other(context))
            return
        ranks = Ranks(context)
        config.pluginmanager.register(ranks, "gpuperf-ranks")  # Inside the runner's too.
        config.stash[IN_STEP] = ranks.in_step
        runner = config.stash[MEASURER] = Runner(context)
        config.pluginmanager.register(runner, "gpuperf-runner")
        collection = Collection(config)
        config.pluginmanager.register(collection, "gpuperf-collection")
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Controller(context, collection, ranks), "gpuperf-controller")
