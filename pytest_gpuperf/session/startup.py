"""Switching the plugin on: one object measures in the process that runs tests, and one gathers and writes."""

from __future__ import annotations

import warnings

import pytest

from . import bridge, options
from .fixture import MEASURER
from .watching import CONTEXT


class Startup:
    def __init__(self, config: pytest.Config) -> None:
        with options.as_usage_error():
            options.resolve(config)
            bridge.refuse_conflicts(config)
        config.pluginmanager.register(bridge.Adopter(config), "gpuperf-adopter")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        with options.as_usage_error(), warnings.catch_warnings():
            warnings.simplefilter("default")  # Under `filterwarnings = error`, torch's import warnings are not ours.
            from .census import Census
            from .context import Context
            from .controller import Controller
            from .health import Health
            from .runner import Runner

            context = Context(config)
        if hasattr(config, "workerinput"):
            context.device.select()  # Before collection, since a test module may make tensors as it is imported.
        # Registered first, so that its wrappers run inside the runner's: a lost device comes before any verdict.
        config.pluginmanager.register(Health(context.device), "gpuperf-health")
        config.stash[CONTEXT] = context
        config.stash[MEASURER] = runner = Runner(context)
        config.pluginmanager.register(runner, "gpuperf-runner")
        config.pluginmanager.register(census := Census(config), "gpuperf-census")
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Controller(context, census), "gpuperf-controller")
