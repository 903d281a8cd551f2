"""Run vendor code in a child process, since it can abort, hang or print.

`call(function, argument)` runs `function(argument)` there. The function is a generator, and each
reply reaches the parent as it is yielded, so a crash loses only what came after. All three travel
as pickles, so both sides import their modules: those must leave heavy libraries to the function.
"""

import io
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from gpu_env.system import child_main
from gpu_env.system.native import running

Argument = TypeVar("Argument")
Reply = TypeVar("Reply")
_Wanted = TypeVar("_Wanted")

_KEPT_OUTPUT = 4096


@dataclass(frozen=True)
class Outcome(Generic[Reply]):
    replies: tuple[Reply, ...]
    failure: str | None
    """None where the function ran to its end, else such as "was killed by SIGABRT"."""
    timed_out: bool
    output: str
    """The end of what it printed."""
    signal: int | None = None
    """The one that killed it before it had finished, other than for taking too long."""
    import_error: str | None = None

    def replies_of(self, kind: type[_Wanted]) -> list[_Wanted]:
        return [reply for reply in self.replies if isinstance(reply, kind)]

    @property
    def death(self) -> str:
        """How it ended, with the last line that it printed."""
        return ": ".join([str(self.failure), *self.output.splitlines()[-1:]])


def call(
    function: Callable[[Argument], Iterator[Reply]],
    argument: Argument,
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
) -> Outcome[Reply]:
    """Run the function with a time limit. `env` replaces the whole environment."""
    command = _command(function, argument)
    process = running.Process(command, own_session=False, env=env, kept_err=_KEPT_OUTPUT)
    return _outcome(*process.finish(timeout), timeout)


class Companion(Generic[Reply]):
    """A function that runs beside us, deaf to Ctrl-C, until its standard input closes.

    Its first reply says that it is ready. That is waited for, and so is its end, within `timeout`.
    """

    def __init__(
        self, function: Callable[[Argument], Iterator[Reply]], argument: Argument, *, timeout: float
    ) -> None:
        command, self._timeout = _command(function, argument), timeout
        self._process = running.Process(
            command, own_session=True, kept_err=_KEPT_OUTPUT, keeps_input=True
        )
        self._late: Outcome[Reply] | None = None
        if not self._process.has_output_within(timeout):
            self._late = _outcome(*self._process.finish(0), timeout)

    def finish(self) -> Outcome[Reply]:
        return self._late or _outcome(*self._process.finish(self._timeout), self._timeout)


def _command(function: Callable[[Argument], object], argument: Argument) -> list[str]:
    return [sys.executable, "-P", child_main.__file__, pickle.dumps((function, argument)).hex()]


def _outcome(code: int | None, out: bytes, err: bytes, timeout: float) -> Outcome[Reply]:
    if code == -signal.SIGINT:
        raise KeyboardInterrupt

    stream, replies = io.BytesIO(out), []
    failure, import_error, ended = _describe_death(code, timeout), None, False
    with suppress(EOFError, pickle.UnpicklingError):  # It died, perhaps within a message.
        while not ended:
            ended, value = pickle.load(stream)
            if ended:
                failure, import_error = value
            else:
                replies.append(value)
    output = err.decode(errors="replace").strip()
    killer = -code if code and code < 0 and not ended else None
    timed_out = code is None and not ended
    return Outcome(tuple(replies), failure, timed_out, output, killer, import_error)


def _describe_death(code: int | None, timeout: float) -> str:
    if code is None:
        return f"gave no answer in {timeout:g} s"
    if code < 0:
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(-code, f'signal {-code}')}"
    return f"exited with status {code} before it had finished"
