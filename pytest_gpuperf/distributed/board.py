"""What each rank has said, by topic. Saying something never waits for anyone, so it cannot cause a deadlock."""

import json
import math
import selectors
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

from .. import clock
from .links import Link, encoded

BYE = "bye"


class Board:
    """It begins as one process's own. What was posted before ``connect`` reaches the others then."""

    def __init__(self) -> None:
        self.rank = 0
        self.links: dict[int, Link] = {}
        self.dead: set[int] = set()
        self._own: dict[str, Any] = {}
        self._heard: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self.news = threading.Event()
        """Set whenever there is something for the watchdog to look at."""

    @property
    def ranks(self) -> list[int]:
        return sorted([self.rank, *self.links])

    def connect(self, rank: int, links: dict[int, Link]) -> None:
        self.rank = rank
        self.links = links
        threading.Thread(target=self._listen, name="gpuperf-ranks", daemon=True).start()
        for topic, value in list(self._own.items()):
            self.post(topic, value)

    def post(self, topic: str, value: object = True) -> None:
        self._own[topic] = value
        if self.links:
            message = encoded([topic, value])
            with self._sending:
                for link in self.links.values():
                    link.news.send(message)

    def read(self, rank: int, topic: str) -> Any:
        return (self._own if rank == self.rank else self._heard[rank]).get(topic)

    def wait(self, is_over: Callable[[], object], timeout_s: float = math.inf) -> bool:
        deadline = clock.real_now() + timeout_s
        with self._changed:
            while not is_over():
                left_s = deadline - clock.real_now()
                if left_s <= 0:
                    return False
                self._changed.wait(min(left_s, 1.0))
        return True

    def wait_for(self, ranks: Collection[int], *topics: str, timeout_s: float = math.inf) -> None:
        """Until each of these ranks has died, or posted one of the topics."""

        def has_spoken(rank: int) -> bool:
            return rank in self.dead or any(self.read(rank, topic) is not None for topic in topics)

        self.wait(lambda: all(map(has_spoken, ranks)), timeout_s)

    def _listen(self) -> None:
        with selectors.DefaultSelector() as selector:
            for rank, link in self.links.items():
                selector.register(link.news.connection, selectors.EVENT_READ, rank)
            while selector.get_map():
                for key, _ in selector.select():
                    topic, value = json.loads(self.links[key.data].news.receive() or b"[null, null]")
                    if topic in (None, BYE):
                        selector.unregister(key.fileobj)
                    with self._changed:
                        if topic is None:
                            self.dead.add(key.data)
                        else:
                            self._heard[key.data][topic] = value
                        self._changed.notify_all()
                self.news.set()
