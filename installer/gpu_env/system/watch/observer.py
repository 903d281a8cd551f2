"""Watching from outside which libraries a job asks for, and which it loads.

Each means can miss something, and none can harm the job.
"""

import os
import select
import threading
import time
from array import array
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from gpu_env.system.watch.decoys import decoys
from gpu_env.system.watch.family import Family, Image
from gpu_env.system.watch.inotify import Opens
from gpu_env.system.watch.pacing import Allowance

_AT_EVERY_START = "libc.so.6"
_SHORTEST_PAUSE, _LONGEST_PAUSE, _SLOWING = 0.004, 0.25, 1.1
_SAVED_SECONDS = 0.03
"""The processor time that may be spent at once, as when the job starts."""
_ONE_START_SECONDS = 0.02
"""A program that is too brief to be seen asks for all its libraries within this time."""
_MOST_TIMES = 100


@dataclass
class Observation:
    """The times are those at which we learnt of each thing."""

    loaded: dict[Image, dict[str, float]] = field(default_factory=dict)
    """The files that each program was seen to have loaded."""
    unloaded: set[str] = field(default_factory=set)
    """Those of them that were then seen gone, as after a load that failed halfway."""
    asked: dict[str, list[float]] = field(default_factory=dict)
    """The names that the loader did not find before the decoys. It may have found them after."""
    opened: dict[str, float] = field(default_factory=dict)
    """The watched files that were opened, and when last. Any process here may have done it."""
    entry: str | None = None
    """The decoys' place on the library path."""
    has_closed_process: bool = False
    devices: dict[str, set[int]] = field(default_factory=dict)
    """The processes that had each device mapped."""
    starts: "array[float]" = field(default_factory=lambda: array("d"))
    """When a program started that reaches the decoys."""
    starts_seen: "array[float]" = field(default_factory=lambda: array("d"))

    def is_asker_seen(self, name: str) -> bool:
        """False where a program that came and went unseen may have asked, and found it its way."""
        # The first to start is the command, which is known without being seen.
        starts, seen = self.starts[1:], self.starts_seen
        return any(_near(starts, at) <= _near(seen, at) for at in self.asked[name])


def _near(times: Sequence[float], at: float) -> int:
    return bisect(times, at + _ONE_START_SECONDS) - bisect(times, at - _ONE_START_SECONDS)


class Observer:
    def __init__(self, names: Collection[str], files: Collection[str]) -> None:
        """Decoys stand for `names`, and `files` are watched. Without either, it only polls."""
        self.seen = Observation()
        self._stack = ExitStack()
        self._opens: Opens | None = None
        with suppress(OSError):
            self._opens = opens = Opens()
            self._stack.callback(opens.close)
            for file in files:
                with suppress(OSError):
                    opens.watch(file)
            if names:
                made = self._stack.enter_context(decoys([*names, _AT_EVERY_START]))
                opens.watch(made.folder)
                self.seen.entry = made.entry

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextmanager
    def observing(self, pid: int) -> Iterator[None]:
        ended, end = os.pipe()
        thread = threading.Thread(target=self._observe, args=(pid, ended))
        with suppress(RuntimeError):  # At the limit of processes, the job goes on unseen.
            thread.start()
        try:
            yield
        finally:
            os.close(end)
            if thread.ident:
                thread.join()
            os.close(ended)

    def _observe(self, pid: int, ended: int) -> None:
        """Look often at first and after a new request, then less, and within a share of a core."""
        family = Family(pid, self.seen.entry)
        events = select.poll()
        for source in (ended, self._opens):
            if source is not None:
                events.register(source, select.POLLIN)
        pause, due, has_ended = _SHORTEST_PAUSE, 0.0, False
        allowance = Allowance(_SAVED_SECONDS)
        while not has_ended:
            has_ended = ended in dict(events.poll(max(due - time.monotonic(), 0) * 1000))
            if self._read_opens():
                pause, due = _SHORTEST_PAUSE, 0.0
            if has_ended or time.monotonic() >= due:
                self._look(family, pid)
                due = time.monotonic() + max(pause, allowance.rest())
                pause = min(pause * _SLOWING, _LONGEST_PAUSE)
            else:
                time.sleep(_SHORTEST_PAUSE)  # A script may start thousands of programs a second.
        self.seen.has_closed_process = family.has_closed_member

    def _read_opens(self) -> bool:
        """Whether a library was tried for the first time."""
        seen = self.seen
        known = len(seen.asked) + len(seen.opened)
        for path, name in self._opens.read() if self._opens else ():
            now = time.monotonic()
            if not name:
                seen.opened[path] = now
            elif name == _AT_EVERY_START:
                seen.starts.append(now)
            else:
                times = seen.asked.setdefault(name, [])
                times[_MOST_TIMES:] = []
                times.append(now)
        return len(seen.asked) + len(seen.opened) > known

    def _look(self, family: Family, root: int) -> None:
        seen = self.seen
        for sighting in family.look():
            now = time.monotonic()
            is_the_command = sighting.pid == root and not seen.loaded
            is_counted = seen.entry and seen.entry in sighting.image.library_path
            if sighting.is_new and is_counted and not is_the_command:
                seen.starts_seen.append(now)
            for device in sighting.devices:
                seen.devices.setdefault(device, set()).add(sighting.pid)
            seen.unloaded |= sighting.unloaded
            loaded = seen.loaded.setdefault(sighting.image, {})
            for path in sighting.code - loaded.keys():
                loaded[path] = now
