"""Adding up one call's work, line by line."""

import itertools
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType

import torch

from ..work import Line, Work
from . import sources


class Site:
    """One line of the project, while it is being counted."""

    def __init__(self, code: CodeType, number: int) -> None:
        self.code = code
        self.number = number
        self.counts = Counter[str]()
        self.operators = Counter[str]()
        self.callers: dict[tuple[Site, ...], None] = {}
        self.largest = (-1, "")

    def add(self, name: str, counts: Mapping[str, int], largest: torch.Tensor | None) -> None:
        self.operators[name] += 1
        for key, count in counts.items():
            self.counts[key] += count
        if largest is not None and largest.numel() > self.largest[0]:
            shape = "nested" if largest.is_nested else ",".join(map(str, largest.shape))
            self.largest = largest.numel(), f"{str(largest.dtype).removeprefix('torch.')}[{shape}]"


class Tally:
    def __init__(self, device: str, project: sources.Sources) -> None:
        self.device = device
        self._project = project
        self._sites: dict[tuple[str, int], Site] = {}
        self.unseen = Counter[str]()
        self.graphs: dict[int, Site] = {}
        """By the id of the code that runs each."""
        self._held: dict[int, weakref.ref[torch.UntypedStorage]] = {}
        self._memory: list[tuple[Site, int]] = []
        """Each allocation, and each release as a negative one."""
        self._on_host: dict[int, bool] = {}
        """On a CPU, whether memory that the call has written would be the host's if there were a device."""
        self._copied: int | None = None
        """It is so until the next operator, as the result of ``x.cpu()`` is ``x`` itself."""

    def site(self, code: CodeType, number: int) -> Site:
        key = (code.co_filename, number)
        if key not in self._sites:
            self._sites[key] = Site(code, number)
        return self._sites[key]

    def total(self, name: str) -> int:
        return sum(site.counts[name] for site in self._sites.values())

    def forget(self) -> None:
        """What was done so far was only the setup. Its lines may still be those of backward operators."""
        for site in self._sites.values():
            site.counts.clear()
            site.operators.clear()
            site.largest = (-1, "")
        for each in (self.unseen, self.graphs, self._held, self._memory):
            each.clear()

    def _is_on_host(self, tensor: torch.Tensor) -> bool:
        """On a CPU, a lone number is taken to be until it is computed from more, as a step count never is."""
        if self.device != "cpu" or (place := _place(tensor)) is None:
            return False
        is_lone = (
            tensor.dim() == 0 and not tensor.requires_grad and tensor.untyped_storage().nbytes() == tensor.itemsize
        )
        return place == self._copied or self._on_host.get(place, is_lone)

    def wait(self, site: Site, tensor: torch.Tensor) -> None:
        if tensor.device.type == self.device and not self._is_on_host(tensor):
            site.counts["waits"] += 1

    def read_back(self, site: Site, tensor: torch.Tensor, *, is_copy: bool) -> None:
        """By a method that on a CPU runs no operator. After ``x.cpu()``, ``.numpy()`` is no second wait."""
        if self.device != "cpu":
            return
        if is_copy:
            self._copied = None
        self.wait(site, tensor)
        if is_copy:
            self._copied = _place(tensor)

    def computed(self, read: Sequence[torch.Tensor], written: Sequence[torch.Tensor]) -> None:
        """One number that is made from nothing, such as ``torch.rand(1)``, would stay on the host of a GPU too."""
        self._copied = None
        for tensor in written if self.device == "cpu" else ():
            if place := _place(tensor):
                self._on_host[place] = tensor.numel() == 1 and all(map(self._is_on_host, read))

    def allocated(self, site: Site, made: Iterable[torch.Tensor], given: Iterable[torch.Tensor] = ()) -> None:
        known = set(map(_place, given))
        for tensor in made:
            place = _place(tensor)
            if place is not None and place not in known and place not in self._held:
                self._hold(site, tensor, place)

    def _hold(self, site: Site, tensor: torch.Tensor, place: int) -> None:
        storage = tensor.untyped_storage()
        size = storage.nbytes() if tensor.device.type == self.device else 0

        def release(_: object) -> None:
            if self._held.pop(place, None):
                self._memory.append((site, -size))

        self._held[place] = weakref.ref(storage, release)
        self._memory.append((site, size))

    def work(self) -> Work:
        self._held.clear()
        levels = list(itertools.accumulate((size for _, size in self._memory), initial=0))
        for site, size in self._memory[: levels.index(max(levels))]:
            site.counts["peak_bytes"] += size
        for site in self.graphs.values():
            site.counts["graphs"] += 1
        sites = [site for site in self._sites.values() if +site.counts]
        places = {site: place for place, site in enumerate(sites)}
        total = Counter[str]()
        for site in sites:
            total.update(site.counts)
        lines = tuple(self._line(site, places) for site in sites)
        return Work(device=self.device, counts=_sorted(total), unseen=_sorted(self.unseen), lines=lines)

    def _line(self, site: Site, places: Mapping[Site, int]) -> Line:
        path = site.code.co_filename
        callers = (each for chain in site.callers for each in chain if each is not site and each in places)
        return Line(
            file=self._project.name_of(path) or path.rpartition("/")[2],
            function=sources.function_name(site.code),
            code=sources.code_at(path, site.number),
            operators=_sorted(site.operators),
            largest=site.largest[1] or None,
            counts=_sorted(site.counts),
            number=site.number,
            callers=tuple(places[each] for each in dict.fromkeys(callers)),
        )


def _place(tensor: torch.Tensor) -> int | None:
    """The same for all views of some memory. Sparse tensors and wrappers have none of their own."""
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else None


def _sorted(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in sorted(counts.items()) if count}
