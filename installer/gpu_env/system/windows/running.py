"""A child process whose output is collected, within a time limit."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from gpu_env.system.windows.handover import command_line
from gpu_env.system.windows.jobs import Job

_CLEANING = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"
CLEANER = (sys.executable, "-I", "-S", "-c", _CLEANING)
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0
_PIPE_BYTES = 1 << 20
# The statuses of a crash, each with the signal that means the same.
_SIGNALS = {
    0xC000_0005: signal.SIGSEGV,
    0xC000_001D: signal.SIGILL,
    0xC000_00FD: signal.SIGSEGV,
    0xC000_013A: signal.SIGINT,
    0xC000_0409: signal.SIGABRT,
}


class Process:
    """As on Linux. A pipe cannot be polled here, so a thread reads each."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        own_session: bool,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        kept_err: int | None = None,
        keeps_input: bool = False,
    ) -> None:
        self._popen = subprocess.Popen(
            command_line(command),
            stdin=subprocess.PIPE if keeps_input else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP if own_session else 0,
        )
        self._job = Job(self._popen, with_children=True)
        self._out, self._err, self._has_output = bytearray(), bytearray(), threading.Event()
        pipes = ((self._popen.stdout, self._out, None), (self._popen.stderr, self._err, kept_err))
        self._readers = [threading.Thread(target=self._read, args=p, daemon=True) for p in pipes]
        for reader in self._readers:
            reader.start()

    def _read(self, pipe: IO[bytes], into: bytearray, kept: int | None) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), _PIPE_BYTES):
                into.extend(chunk)
                if kept:
                    del into[:-kept]
                if into is self._out:
                    self._has_output.set()

    def has_output_within(self, timeout: float) -> bool:
        return self._has_output.wait(timeout)

    def finish(
        self, timeout: float, stop: threading.Event | None = None
    ) -> tuple[int | None, bytes, bytes]:
        if self._popen.stdin:
            self._popen.stdin.close()
        code, deadline = None, time.monotonic() + timeout
        try:
            while code is None and time.monotonic() < deadline and not (stop and stop.is_set()):
                with suppress(subprocess.TimeoutExpired):
                    code = self._popen.wait(_POLL_SECONDS)
        finally:
            self._job.end()
            self._popen.kill()
        for reader in self._readers:
            reader.join(_GRACE_SECONDS)
        return -_SIGNALS[code] if code in _SIGNALS else code, bytes(self._out), bytes(self._err)
