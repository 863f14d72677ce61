"""The entry point. Every pytest run in the environment imports this, so the work lives in modules loaded on demand."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from . import clock, hookspecs  # noqa: F401  (the clocks are taken before any conftest can freeze them)
from .session import options, selection
from .session.benchmark_fixture import flags

if TYPE_CHECKING:
    import torch

    from .session.fixture import GpuperfFixture
    from .session.tbe_fixture import TBEFixture
    from .tbe import TBEConfig

_MARKERS = {
    "gpuperf(kernel=None, requires=None, **settings)": "name a benchmark's kernel, required device type and settings",
    "gpuperf_replay(path)": "run the test once for each TBE config in a folder, as gpuperf_tbe_config",
}


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if (target := getattr(early_config.known_args_namespace, "gpuperf_target", None)) is not None:
        from .session.target import loading

        loading.load(early_config, target)
    options.pristine(early_config)
    if options.asks_for_timing(early_config.known_args_namespace):
        from .session import watch

        watch.begun(early_config)
    if against := getattr(early_config.known_args_namespace, "gpuperf_against", None):
        from .session import head_start

        head_start.begin(early_config, against)


def pytest_configure(config: pytest.Config) -> None:
    for usage, text in _MARKERS.items():
        config.addinivalue_line("markers", f"{usage}: {text}")
    if options.is_on(config):
        from .session import startup

        config.pluginmanager.register(startup.Startup(config), "gpuperf-startup")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("gpuperf_replay"):
        from .session import replay_marker

        with options.as_failure():
            replay_marker.parametrise(metafunc, marker)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, None, None]:
    with options.refusing(config, items):
        selection.mark(items)
        selection.keep_kernels(config, items)
    with flags.counted_as_benchmarks(config, items):
        return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    options.take_from_worker(node.config, getattr(node, "workeroutput", {}))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    with options.as_failure():
        selection.set_up(item)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for line in dict.fromkeys(options.notices(config)):
        terminalreporter.line(f"gpuperf: {line}", yellow=True)
    if idle := options.idle_flags(config):
        terminalreporter.line(f"gpuperf: nothing was timed or compared; {idle[0]} needs --gpuperf", yellow=True)


@pytest.fixture
def gpuperf(request: pytest.FixtureRequest) -> GpuperfFixture:
    """Time a function: ``gpuperf(fn, *args, **kwargs)``, or ``gpuperf.measure(fn, *args, **settings)``.

    Without ``--gpuperf`` the function is called once and nothing is timed.
    """
    from .session.fixture import GpuperfFixture

    return GpuperfFixture(request.node)


@pytest.fixture(scope="session")
def gpuperf_device(pytestconfig: pytest.Config) -> torch.device:
    """The device that benchmarks run on: an accelerator if there is one, else the CPU, or ``--gpuperf-device``."""
    with options.as_failure():
        return selection.device(pytestconfig)


@pytest.fixture
def gpuperf_tbe(request: pytest.FixtureRequest) -> TBEFixture:
    """Choose the embedding lookups that get TBE configs under ``report_dir``: ``gpuperf_tbe.watch(module)``."""
    from .session.tbe_fixture import fixture

    return fixture(request)


@pytest.fixture
def gpuperf_tbe_config(request: pytest.FixtureRequest) -> TBEConfig:
    """Each config in the folder that the ``gpuperf_replay`` marker names."""
    from .tbe import TBEConfig

    if not hasattr(request, "param"):
        pytest.fail('gpuperf: gpuperf_tbe_config needs @pytest.mark.gpuperf_replay("folder")', pytrace=False)
    with options.as_failure():
        return TBEConfig.load(request.param.path)
