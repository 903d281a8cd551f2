"""A child process whose output is collected, within a time limit."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

CLEANER = ("/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"')
"""Deletes the folder that follows, once its input has closed."""
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0
_PIPE_BYTES = 1 << 20


class Process:
    """A process that has started, and whose output is collected.

    With `own_session`, whatever it starts is waited for and ended with it. Without, Ctrl-C
    reaches it. `kept_err` limits its standard error to that many bytes from the end. With
    `keeps_input`, its standard input stays open until `finish`.
    """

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
        self._own_session, self._kept_err = own_session, kept_err
        self._out, self._err = bytearray(), bytearray()
        self._pipes = selectors.PollSelector()
        self._popen = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if keeps_input else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            start_new_session=own_session,
        )

    def has_output_within(self, timeout: float) -> bool:
        assert self._popen.stdout
        with selectors.PollSelector() as pipes:
            pipes.register(self._popen.stdout, selectors.EVENT_READ)
            return bool(pipes.select(timeout))

    def finish(
        self, timeout: float, stop: threading.Event | None = None
    ) -> tuple[int | None, bytes, bytes]:
        """Its exit status, or None where we had to end it, and what it had printed by then."""
        code = None
        if self._popen.stdin:
            self._popen.stdin.close()
        with ExitStack() as stack:
            for pipe, into in ((self._popen.stdout, self._out), (self._popen.stderr, self._err)):
                assert pipe
                self._pipes.register(stack.enter_context(pipe), selectors.EVENT_READ, into)
            try:
                code = self._wait(timeout, stop)
                return code, bytes(self._out), bytes(self._err)
            finally:
                if code is None:
                    self._end()

    def _wait(self, timeout: float, stop: threading.Event | None = None) -> int | None:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and not (stop and stop.is_set()):
            if not self._pipes.get_map():
                with suppress(subprocess.TimeoutExpired):
                    return self._popen.wait(_POLL_SECONDS)
            elif self._own_session or self._popen.poll() is None:
                self._read(_POLL_SECONDS)
            else:  # A process that it started may hold the pipes open.
                self._read(0)
                return self._popen.returncode
        return None

    def _read(self, timeout: float) -> None:
        for pipe, _ in self._pipes.select(timeout):
            if chunk := os.read(pipe.fd, _PIPE_BYTES):
                pipe.data.extend(chunk)
            else:
                self._pipes.unregister(pipe.fd)
        if self._kept_err:
            del self._err[: -self._kept_err]

    def _end(self) -> None:
        # SIGTERM lets srun give its job back. A process stuck in a driver may survive even SIGKILL.
        send = os.killpg if self._own_session else os.kill
        for number in (signal.SIGTERM, signal.SIGKILL) if self._own_session else (signal.SIGKILL,):
            with suppress(ProcessLookupError):
                send(self._popen.pid, number)
            self._wait(_GRACE_SECONDS)
