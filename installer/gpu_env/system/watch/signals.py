"""Passing our signals on to a job, so that each reaches it exactly once.

The job is in our process group. So it has already had a signal that went to the whole group, as
the terminal's do, or to every process, as Slurm's do. Nothing in a signal says where else it went.
A witness tells: an idle process beside the job, which gets only what the job gets too.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from gpu_env.system.posix.handover import crash_quietly, signals_to_restore

_HELD = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_PR_SET_PDEATHSIG = 1
_SPREAD_SECONDS = 0.1
"""How long a sender may take to go through the processes one by one."""
_WITNESS = """
import os, signal
while os.read(0, 1):
    got = iter(lambda: signal.sigtimedwait(signal.valid_signals(), 0), None)
    os.write(1, bytes([0, *{each.si_signo for each in got}]))
"""


class Forwarder:
    """Holds back every signal. Enter it before any thread or helper starts, so that they do too."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._pid = os.getpid()
        self._prctl = ctypes.CDLL(None).prctl
        self._restored = signals_to_restore()
        self.received: set[int] = set()

    def __enter__(self) -> Self:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
        # While this is ignored, no exit status can be had.
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # It bears the job's words and not our name, so that `pkill -f` treats it as the job.
        python = os.path.realpath(sys.executable)
        self._witness = subprocess.Popen(
            [python, "-I", "-S", "-c", _WITNESS, *self._command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._witness.kill()
        self._witness.communicate()
        self.received.update(_take_pending())  # They were meant for the job.
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def prepare_child(self) -> None:
        """Between fork and exec. SIGKILL cannot be passed on, so the kernel does that for us."""
        self._prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != self._pid:
            signal.raise_signal(signal.SIGKILL)
        signal.signal(signal.SIGCHLD, self._on_child)
        for number in self._restored:
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def forward_until_end(self, job: subprocess.Popen[bytes], resize: Callable[[], None]) -> None:
        """Where a signal of ours stops the job, we stop too, so that the shell sees it."""
        too_early = set(signal.sigpending())
        waiting: list[int] = []
        stop = None
        while job.poll() is None:
            if stop and _is_stopped(job):
                _stop_with(stop)
                stop = None
            waiting = waiting or [signal.sigwaitinfo(_HELD).si_signo]
            if waiting == [signal.SIGCHLD]:
                waiting = []
                continue
            if signal.SIGWINCH in waiting:
                resize()
            time.sleep(_SPREAD_SECONDS)
            received = [*waiting, *_take_pending()]
            shared, late = self._witnessed(), _take_pending()
            received += [number for number in late if number in shared]
            waiting = [number for number in late if number not in shared]
            self.received.update(received)
            for number in _in_effect(received):
                # The job may have asked for the window's size before we had copied it.
                is_shared = number in shared - too_early and number != signal.SIGWINCH
                _pass_on(job, number, is_shared)
                if number in _STOPS:
                    stop = number
                elif number == signal.SIGCONT:
                    stop = None
            too_early = set()

    def _witnessed(self) -> set[int]:
        """The signals that the witness has had since it was last asked."""
        witness = self._witness
        assert witness.stdin and witness.stdout
        ours = set()
        if _is_stopped(witness):
            witness.send_signal(signal.SIGCONT)
            ours.add(signal.SIGCONT)
        with suppress(BrokenPipeError):
            witness.stdin.write(b"?")
        return set(witness.stdout.read(signal.NSIG + 1)) - ours


def die_by(number: int) -> None:
    """A shell goes on with its loop or script unless its child dies by the signal."""
    sys.stdout.flush()
    crash_quietly()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _in_effect(numbers: list[int]) -> list[int]:
    """A stop and a SIGCONT cancel each other, in the witness too, so only the last one counts."""
    controls = [number for number in numbers if number in (*_STOPS, signal.SIGCONT)]
    return [*dict.fromkeys(number for number in numbers if number not in controls), *controls[-1:]]


def _pass_on(job: subprocess.Popen[bytes], number: int, is_shared: bool) -> None:
    if number == signal.SIGCHLD:
        return
    with suppress(ProcessLookupError, PermissionError):
        if not is_shared:
            os.kill(job.pid, number)
        elif os.getpgid(job.pid) == job.pid and os.getpgrp() == os.getpid():
            # It made a group of its own, as `timeout` does. Without us, that would be this group.
            os.killpg(job.pid, number)


def _take_pending() -> list[int]:
    numbers = []
    while received := signal.sigtimedwait(_HELD, 0):
        numbers.append(received.si_signo)
    return numbers


def _is_stopped(process: subprocess.Popen[bytes]) -> bool:
    try:
        return bool(os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
    except ChildProcessError:
        return False


def _stop_with(number: int) -> None:
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])
