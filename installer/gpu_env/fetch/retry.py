"""Trying again, for as long as it gets us somewhere, and saying what we wait for."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from gpu_env.fetch import urls
from gpu_env.model.errors import FetchError
from gpu_env.model.reporter import Reporter
from gpu_env.system import threads

_T = TypeVar("_T")
_PAUSES = (0.1, 0.4, 1.0, 2.0, 4.0)
RETRIES = len(_PAUSES)
_LONGEST_PAUSE = 120.0
_NOTICED_PAUSE = 2.0
_NOTICED_SILENCE = 5.0
QUIET = Reporter()


class TransientError(Exception):
    """A failure that another try may get past."""

    def __init__(self, cause: str, *, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait


class Silence(TransientError):
    """The server took the request, and then sent nothing."""


class GaveUp(FetchError):
    """Every try failed."""


class Stopped(Exception):
    """The work was called off, by Ctrl-C or by a failure elsewhere."""


class WaitReporter:
    """Says which server keeps us waiting, each time after twice as long."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._lock = threading.Lock()
        self._received = -1
        self._since = self._due = 0.0

    def waiting(self, url: str, received: int = 0) -> None:
        """Call this often. The wait starts anew whenever `received` has changed."""
        with self._lock:
            if received != self._received:
                self._received, self._since = received, time.monotonic()
                self._due = _NOTICED_SILENCE
            elif (seconds := time.monotonic() - self._since) >= self._due:
                self._due = 2 * seconds
                self._reporter.note(f"  waiting for {urls.shown(url)} ({seconds:.0f} s so far)")


def unless_stopped(
    work: Callable[[], _T], url: str, stop: threading.Event, waits: WaitReporter
) -> _T:
    """Do `work` in a daemon thread, so that Ctrl-C never waits for a socket."""
    future: Future[_T] = Future()
    if not threads.start(lambda: threads.settle(future, work)):
        return work()
    while not wait([future], timeout=0.1).done:
        if stop.is_set():
            raise Stopped
        waits.waiting(url)
    return future.result()


def persist(
    attempt: Callable[[], _T],
    url: str,
    stop: threading.Event,
    reporter: Reporter = QUIET,
    *,
    own: Callable[[], int] = lambda: 0,
    overall: Callable[[], int] = lambda: 0,
    retries: int = RETRIES,
) -> _T:
    """Call `attempt` until it works. `own` counts the bytes that it kept, and `overall` everyone's.

    Only its own bytes shorten the pauses. Others' bytes keep it from giving up, since a server may
    allow only so many connections.
    """
    failures = pauses = 0
    while True:
        mine = own()
        if not failures:
            everyones = overall()
        try:
            return attempt()
        except TransientError as transient:
            if own() > mine:
                failures, pauses, pause = 0, 0, 0.0
            else:
                failures = 0 if overall() > everyones else failures + 1
                pauses, pause = pauses + 1, _PAUSES[min(pauses, len(_PAUSES) - 1)]
            if failures > retries:
                raise GaveUp(
                    f"cannot fetch {urls.shown(url)}",
                    cause=f"{transient} ({failures} tries in a row)",
                    hint="check the network and run the command again, which keeps what has "
                    "arrived; with no network, use `gpu-env download` elsewhere and --wheelhouse",
                ) from None
            pause = min(max(pause, transient.wait), _LONGEST_PAUSE)
            if pause >= _NOTICED_PAUSE:
                reporter.note(f"  {urls.shown(url)}: {transient}; trying again in {pause:.0f} s")
            if stop.wait(pause):
                raise Stopped from None
