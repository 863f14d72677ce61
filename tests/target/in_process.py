"""A plugin that gives this very process the stand-in, and lets the timers take it for a card.

Every call that they make of torch is then real. The clock is not: an event reads a constant, which is no GPU's time.
"""

from unittest import mock

from pytest_gpuperf.devices.targets import library

assert library.load("h200")


def pytest_configure(config):
    import torch

    from pytest_gpuperf.devices.targets.answers import ANSWERS

    ANSWERS.install()
    waits = [0]

    class Event(torch.cuda.Event):
        """Is done once the host has waited for anything."""

        recorded_at = -1

        def record(self, stream=None):
            self.recorded_at = waits[0]
            super().record(stream)

        def query(self):
            self.recorded_at -= 0.25  # Or after it has been asked a few times.
            return super().query() and self.recorded_at < waits[0] - 0.5

        def elapsed_time(self, end_event):
            super().elapsed_time(end_event)
            return 0.2

    def counted(wait):
        return lambda *args: (waits.append(waits.pop() + 1), wait(*args))[1]

    patches = [
        mock.patch.object(library, "active", lambda: None),
        mock.patch.multiple(torch.cuda, Event=Event, synchronize=counted(torch.cuda.synchronize)),
        mock.patch.object(torch.cuda.Stream, "synchronize", counted(torch.cuda.Stream.synchronize)),
    ]
    for each in patches:
        each.start()
        config.add_cleanup(each.stop)
