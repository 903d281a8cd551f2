"""Progress on stderr: one line, redrawn on a terminal and repeated now and then in a log."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from gpu_env.cli import output
from gpu_env.cli.arrivals import Arrivals
from gpu_env.cli.meter import Meter
from gpu_env.model.finding import Finding
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.system import threads

_ERASE = "\r\x1b[2K"
_UNWRAPPED = "\x1b[?7l{}\x1b[?7h"  # Only the last row of a wrapped line could be erased.


@contextmanager
def reporter(*, verbose: bool = False) -> Iterator[Reporter]:
    on_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    shown = _Terminal(verbose) if on_terminal else _Log(verbose)
    try:
        yield shown
    finally:
        shown.stop()


class _Log(Reporter):
    interval = 10.0

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._arrivals = Arrivals(verbose)
        self._lock = threading.RLock()
        self._meter = Meter(())
        self._stopped = threading.Event()

    def note(self, text: str) -> None:
        with self._lock:
            print(text, file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        with self._lock:
            output.warn(text)

    def expect_wheels(self, wheels: Sequence[Wheel]) -> None:
        with self._lock:
            self.stop()
            if wheels:
                self._meter, self._stopped = Meter(wheels), threading.Event()
                # A thread of its own, so that the line goes on while the network is silent.
                threads.start(partial(self._repeat, self._stopped))

    def progress(self, wheel: Wheel, done: int) -> None:
        with self._lock:
            self._meter.progress(wheel, done)

    def finished(self, wheel: Wheel, how: str) -> None:
        with self._lock:
            self._meter.finished(wheel)
            if self._meter.complete:
                self.stop()
            for line in self._arrivals.lines(wheel, how, is_last=self._meter.complete):
                self.note(line)

    def checked(self, findings: Sequence[Finding]) -> None:
        output.print_checks(findings, verbose=self._verbose, err=True)

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()

    def _repeat(self, stopped: threading.Event) -> None:
        while not stopped.wait(self.interval):
            with self._lock:
                if not stopped.is_set():
                    self._show(self._meter.line())

    def _show(self, line: str) -> None:
        self.note(line)


class _Terminal(_Log):
    interval = 0.25
    _is_drawn = False

    def note(self, text: str) -> None:
        with self._lock:
            self._erase()
            super().note(text)

    def warn(self, text: str) -> None:
        with self._lock:
            self._erase()
            super().warn(text)

    def stop(self) -> None:
        with self._lock:
            super().stop()
            self._erase()

    def _show(self, line: str) -> None:
        print(_UNWRAPPED.format(_ERASE + line), end="", file=sys.stderr, flush=True)
        self._is_drawn = True

    def _erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            print(_ERASE, end="", file=sys.stderr, flush=True)
