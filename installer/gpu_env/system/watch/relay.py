"""The way of a job's output to our standard error.

A process of its own carries it, since a background child may go on writing after we have ended.
"""

import os
import socket
import subprocess
import sys
import termios
import tty
from contextlib import suppress
from pathlib import Path
from typing import Self

_STDERR = 2


class Relay:
    def __init__(self, kept: int) -> None:
        outlet, self.inlet = _terminal_or_pipe()
        """What the job writes to."""
        self._control, theirs = socket.socketpair()
        program = Path(__file__).with_name("relay_main.py").read_text(encoding="utf-8")
        arguments = [str(kept), os.ttyname(self.inlet) if os.isatty(self.inlet) else ""]
        with theirs:
            # Its words do not name us, so that `pkill -9 -f gpu-env` spares the job's children.
            self._process = subprocess.Popen(
                [os.path.realpath(sys.executable), "-I", "-S", "-c", program, *arguments],
                stdin=outlet,
                stdout=theirs.fileno(),
                stderr=_STDERR,
                cwd="/",
                start_new_session=True,
            )
        os.close(outlet)
        self.copy_window_size()
        self._control.recv(1)  # It has noted the terminal's modes, so the job may change them.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._control.close()
        os.close(self.inlet)

    def copy_window_size(self) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self.inlet, termios.tcgetwinsize(_STDERR))

    def output(self) -> bytes:
        """The end of what has been written so far, once all of that has been shown."""
        self._control.shutdown(socket.SHUT_WR)
        with self._control.makefile("rb") as stream:
            return stream.read()


def _terminal_or_pipe() -> tuple[int, int]:
    """A job that would have had a terminal keeps its colours, progress bars and line buffering."""
    if os.isatty(_STDERR):
        with suppress(OSError, termios.error):
            modes = termios.tcgetattr(_STDERR)
            modes[tty.OFLAG] &= ~termios.OPOST  # The real terminal does that.
            outlet, inlet = os.openpty()
            termios.tcsetattr(inlet, termios.TCSANOW, modes)
            return outlet, inlet
    return os.pipe()
