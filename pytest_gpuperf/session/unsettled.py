"""``--gpuperf-unsettled``: keeping only the benchmarks that an earlier stage could not clear."""

from pathlib import Path

import pytest

from ..errors import GpuperfError
from ..records import Run
from ..store import runs
from . import options, selection
from .context import Context

FLAG = "--gpuperf-unsettled"


class Unsettled:
    def __init__(self, context: Context, given: str) -> None:
        if context.device.target:
            raise GpuperfError(f"{FLAG} is for the stage with a card; take --gpuperf-target out, and out of addopts")
        path = context.config.invocation_params.dir / Path(given).expanduser()
        run = runs.load(path)
        if run.commit and context.commit and run.commit != context.commit:
            raise GpuperfError(f"{FLAG}: {given} is of commit {run.commit[:7]}, and this is {context.commit[:7]}")
        self._given = given
        self._settled = _settled(run)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        benchmarks = list(filter(selection.is_benchmark, items))
        kept = dict.fromkeys(
            each for each in benchmarks if selection.plain_id(config, each.nodeid) not in self._settled
        )
        config.hook.pytest_deselected(items=[each for each in items if each not in kept])
        items[:] = kept
        left_out = len(benchmarks) - len(kept)
        options.notices(config).append(f"{self._given} has settled {left_out} of {len(benchmarks)} benchmark tests")
        if left_out and not kept:
            config.stash[options.ALL_SETTLED] = getattr(config, "workeroutput", {})["gpuperf_all_settled"] = True


def _settled(run: Run) -> set[str]:
    """Tests, and the measurements in them, of which every finding is clear."""
    passed, others = set[str](), {each.id for each in (*run.unmeasured, *run.gone)}
    for result in run.results:
        is_clear = all(each.verdict in ("unchanged", "faster") for each in result.findings)
        needs_a_card = any(each.code in ("needs-time", "values-read") for each in result.notes)
        (passed if is_clear and not needs_a_card else others).add(result.id)
    return selection.with_tests(passed) - selection.with_tests(others)
