"""Whether helper processes fit beside the test run, and when they must give their memory back."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pytest

from .. import units
from ..checks import state
from ..devices.cpu import Device
from ..errors import NoRace, NoRoom
from ..provenance import loaded
from . import selection
from .request import Request

FOR_HELPERS = 0.8
"""The share of the free memory that they may take."""
SHORT = 0.25
"""With less than this share of all memory free, none is left running between tests."""
ALIKE = 0.9
"""A load of this share of one that did not fit is not tried."""
GOOD_PART = 0.1


class Load(NamedTuple):
    """What a process needs on the device in order to run one benchmark, as far as its tensors show."""

    fixtures: frozenset[str]
    """Those of the project's that outlast a test."""
    kept_bytes: int
    """What they and the benchmarks' modules hold. A helper keeps it for its next benchmark."""
    own_bytes: int
    is_large: bool
    holders: frozenset[str]
    """The fixtures that hold a good part of that."""

    @property
    def size(self) -> int:
        return self.kept_bytes + self.own_bytes


class Room:
    """A plugin."""

    def __init__(self, device: Device, stop_helpers: Callable[[], None], has_helpers: Callable[[], bool]) -> None:
        self._device = device
        self._stop_helpers = stop_helpers
        self._has_helpers = has_helpers
        self._wide: dict[str, bool] = {}
        """Fixtures that outlast a test, and whether each is the project's."""
        self._items: list[pytest.Item] = []
        self._large: frozenset[str] | None = None
        """The fixtures of the large load that helpers are holding."""
        self._copies = 0
        self._refused: list[tuple[frozenset[str], int, str, str]] = []
        """The fixtures, the least size and the benchmark of each load that has not fitted, and what was said."""

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items = session.items

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> None:
        if fixturedef.scope != "function":
            file = loaded.module_file(inspect.getmodule(fixturedef.func)) or ""
            self._wide[fixturedef.argname] = not (loaded.is_installed(file) or file.startswith(str(loaded.OWN_FOLDER)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """The next test may need all the memory that it would have had without us."""
        if not self._has_helpers():
            return
        if self._large is not None:
            is_needed = not self._uses_large(item)
        else:
            room = self._device.room()
            is_needed = room is not None and room.free < SHORT * room.total
        if is_needed:
            self._give_back()

    def _uses_large(self, item: pytest.Item) -> bool:
        """With no such fixture it is held by a module, which every helper imports."""
        return self._large <= set(getattr(item, "fixturenames", ())) if self._large else selection.is_benchmark(item)

    def _give_back(self) -> None:
        self._stop_helpers()
        self._large, self._copies = None, 0

    def load(self, request: Request, peak_bytes: int | None) -> Load:
        given: dict[str, object] = getattr(request.item, "funcargs", {})
        wide = {name: self._sizes([value]) for name, value in given.items() if name in self._wide}
        kept = functools.reduce(dict.__or__, wide.values(), self._of_modules)
        reached = self._sizes([*given.values(), *state.of(request.subject, str(request.item.path))])
        own_bytes = sum(size for place, size in reached.items() if place not in kept) + (peak_bytes or 0)
        fixtures = frozenset(name for name in wide if self._wide[name])
        kept_bytes = sum(kept.values())
        holders = frozenset(name for name, sizes in wide.items() if sum(sizes.values()) > GOOD_PART * kept_bytes)
        return Load(fixtures, kept_bytes, own_bytes, kept_bytes >= self._device.large_bytes, holders)

    @functools.cached_property
    def _of_modules(self) -> dict[int, int]:
        """Every helper imports them all."""
        modules = {getattr(item, "module", None) for item in self._items if selection.is_benchmark(item)}
        found = (self._sizes(vars(module).values()) for module in modules if module)
        return {place: size for sizes in found for place, size in sizes.items()}

    def _sizes(self, values: Iterable[Any]) -> dict[int, int]:
        """Of each storage on the device, by its address."""
        found = state.tensors_in(state.reached(values))
        storages = (each.untyped_storage() for each in found if each.device.type == self._device.torch.type)
        return {each.data_ptr(): each.nbytes() for each in storages}

    @contextlib.contextmanager
    def taken(self, name: str, load: Load, processes: int) -> Iterator[None]:
        """Around so many helpers' work on the benchmark of that id. Raises ``NoRace`` if they would not fit."""
        for fixtures, least, other, why in self._refused:
            if other == name or ((fixtures or least) and fixtures <= load.fixtures and load.size >= least):
                raise NoRace(why)
        if load.is_large and (self._large is None or not self._large <= load.holders):
            self._give_back()
        self._check(load, processes)
        if load.is_large:
            self._large, self._copies = self._large or load.holders, max(self._copies, processes)
        try:
            yield
        except NoRoom as error:
            least = 0 if error.in_setup and load.fixtures else int(ALIKE * load.size)
            self._refused.append((load.fixtures, least, name, str(error)))
            self._give_back()
            raise

    def _check(self, load: Load, processes: int) -> None:
        self._device.make_room()
        room = self._device.room()
        needed = max(0, processes - self._copies) * load.kept_bytes + processes * load.own_bytes
        if room is None or needed <= FOR_HELPERS * room.free:
            return
        if self._has_helpers() and not self._copies:
            self._give_back()
            return self._check(load, processes)
        copies = "another copy" if processes == 1 else f"{processes} more copies"
        raise NoRace(f"there is no room for {copies} of its {units.size(load.size)} of tensors; that takes more memory")
