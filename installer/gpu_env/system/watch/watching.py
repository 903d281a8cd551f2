"""Running a user's program in the foreground, as if we were not there, while its output is kept."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from gpu_env.system.watch.relay import Relay
from gpu_env.system.watch.signals import Forwarder

_STDOUT, _STDERR = 1, 2


class CannotStart(Exception):
    """The command itself, as against our own helpers."""


@dataclass(frozen=True)
class Ending:
    code: int
    output: bytes
    is_interrupted: bool
    """Whether it died by a signal that was sent to us too."""


def run_watched(
    command: Sequence[str],
    env: Mapping[str, str],
    observing: Callable[[int], AbstractContextManager[None]],
    *,
    kept: int,
) -> Ending:
    """Its output goes to our standard error, and the last `kept` bytes are returned too.

    It stays in our process group, and takes over our input and the descriptors that we inherited.
    `observing` is given its process id.
    """
    inherited = _inherited_descriptors()
    with Forwarder(command) as signals, Relay(kept) as relay:
        # One that our caller closed is only filled for our own use, and is closed for the job too.
        out, err = (relay.inlet if fd in inherited else None for fd in (_STDOUT, _STDERR))
        try:
            job = subprocess.Popen(
                command,
                env=env,
                stdout=out,
                stderr=err,
                close_fds=False,
                restore_signals=False,
                preexec_fn=signals.prepare_child,
            )
        except OSError as error:
            raise CannotStart(error.strerror or str(error)) from error
        _let_go(inherited - {_STDOUT, _STDERR})
        with observing(job.pid):
            signals.forward_until_end(job, relay.copy_window_size)
        output = relay.output()
    return Ending(job.returncode, output, -job.returncode in signals.received)


def _inherited_descriptors() -> set[int]:
    """Python opens none that a child would inherit."""
    numbers = [0, _STDOUT, _STDERR]
    with suppress(OSError):
        numbers += map(int, os.listdir("/proc/self/fd"))
    inherited = set()
    for number in numbers:
        with suppress(OSError):
            if os.get_inheritable(number):
                inherited.add(number)
    return inherited


def _let_go(descriptors: set[int]) -> None:
    """When the job closes a pipe or a lock, whoever waits for that must not wait for our copy."""
    with open(os.devnull, "r+b") as nothing:
        for number in descriptors:
            os.dup2(nothing.fileno(), number, inheritable=number == 0)
