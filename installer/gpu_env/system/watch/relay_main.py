"""Copies a job's output to standard error until its last writer is gone. See `relay.py`.

When `doctor` shuts its side of standard output, which is a socket, it is sent the output's end.
This runs with every signal blocked, and with nothing but the standard library.
"""

import os
import select
import sys
import termios
import time
import tty
from contextlib import suppress

_JOB, _DOCTOR, _READER = 0, 1, 2
_PIPE_BYTES = 1 << 20
_LOOK_MS = 20
_PAGERS = ("less", "more", "most", "pager")
"""These read their keys from their standard error."""


class Terminal:
    """The job writes to a terminal of ours, and a full-screen program sets its modes there."""

    def __init__(self, inlet: str) -> None:
        self._inlet = inlet
        self._modes = termios.tcgetattr(_JOB)
        self._processing = termios.tcgetattr(_READER)[tty.OFLAG] & termios.OPOST
        self._has_pager = False

    def follow(self) -> None:
        with suppress(OSError, termios.error):
            if (modes := termios.tcgetattr(_JOB)) != self._modes:
                self._modes = list(modes)
                modes[tty.OFLAG] |= self._processing
                termios.tcsetattr(_READER, termios.TCSANOW, modes)
                self._has_pager = not modes[tty.LFLAG] & termios.ICANON and self._find_pager()
            if self._has_pager and _has_input(_READER):
                time.sleep(_LOOK_MS / 1000)  # Whoever reads the real terminal comes first.
                if _has_input(_READER):
                    os.write(_JOB, os.read(_READER, 1024))

    def _find_pager(self) -> bool:
        for process in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{process}/comm", "rb") as name:
                is_pager = os.fsdecode(name.read().strip()) in _PAGERS
                if is_pager and os.readlink(f"/proc/{process}/fd/2") == self._inlet:
                    return True
        return False


def main(kept: int, terminal: Terminal | None) -> None:
    _write(_DOCTOR, b"\n")
    tail = bytearray()
    events = select.poll()
    events.register(_JOB, select.POLLIN)
    events.register(_DOCTOR, select.POLLIN)
    events.register(_READER, 0)
    is_open, is_awaited = True, True
    while is_open or is_awaited:
        ready = dict(events.poll(_LOOK_MS if terminal else None))
        if terminal:
            terminal.follow()
        if is_open and (_READER in ready or (_JOB in ready and not _copy(tail))):
            # Where the reader has gone, the job now meets that as it would have without us.
            events.unregister(_JOB)
            events.unregister(_READER)
            os.close(_JOB)
            is_open = False
        if _DOCTOR in ready:
            if is_open:
                _copy_waiting(tail)
            _write(_DOCTOR, tail[-kept:])
            events.unregister(_DOCTOR)
            os.close(_DOCTOR)
            is_awaited, kept, terminal = False, 1, None
        if len(tail) > kept:
            del tail[:-kept]


def _copy_waiting(tail: bytearray) -> None:
    """No more than a pipe holds, since a background child may never stop writing."""
    end = len(tail) + _PIPE_BYTES
    while len(tail) < end and _has_input(_JOB) and _copy(tail):
        pass


def _has_input(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])


def _copy(tail: bytearray) -> bool:
    """Whether more can follow."""
    try:
        chunk = os.read(_JOB, _PIPE_BYTES)
    except OSError:  # How a terminal says that its last writer is gone.
        return False
    tail += chunk
    return bool(chunk) and _write(_READER, chunk)


def _write(descriptor: int, data: bytes | bytearray) -> bool:
    """Whether anyone still reads. A full disk loses the text, and must not end the job."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError as error:
            return not isinstance(error, ConnectionError)
    return True


if __name__ == "__main__":
    main(int(sys.argv[1]), Terminal(sys.argv[2]) if sys.argv[2] else None)
