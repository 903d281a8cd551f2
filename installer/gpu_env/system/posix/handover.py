"""Becoming another program. `run` imports this module, so it must stay quick to import."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Mapping, Sequence
    from typing import NoReturn
else:
    import _signal as signal  # The same calls, without the cost of importing enum.

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish")
SHELL_SYNTAX = "sh -c '...'"
NO_PROGRAM_HINT = "a script needs a first line such as `#!/bin/sh`; a binary must suit this CPU"
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_PLAIN_SHELLS = (b"sh", b"dash", b"bash", b"zsh", b"ksh")
"""They pass on each signal that they ignore."""


def initial_environ() -> dict[str, str]:
    """The variables that this process was started with."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:
        return dict(os.environ)
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def inherited_environ() -> dict[str, str]:
    """Our environment, less the LC_CTYPE that Python gives itself under the C locale."""
    environ = dict(os.environ)
    environ.pop("LC_CTYPE", None)
    if (locale := initial_environ().get("LC_CTYPE")) is not None:
        environ["LC_CTYPE"] = locale
    return environ


def crash_quietly() -> None:
    """Leave no core file."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def which(name: str, environ: "Mapping[str, str]") -> str | None:
    """As `shutil.which`, which is too slow to import."""
    folders = [""] if "/" in name else environ.get("PATH", os.defpath).split(":")
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def signals_to_restore() -> list[int]:
    """Python ignores these as it starts, so only a calling shell can show that it did so too."""
    try:
        with open(f"/proc/{os.getppid()}/status", "rb") as file:
            status = dict(line.split(b":", 1) for line in file)
    except OSError:
        return list(_IGNORED_BY_PYTHON)
    ignored = int(status[b"SigIgn"], 16) if status[b"Name"].strip() in _PLAIN_SHELLS else 0
    return [number for number in _IGNORED_BY_PYTHON if not ignored >> (number - 1) & 1]


def become(command: "Sequence[str]", environ: "Mapping[str, str]") -> "NoReturn":
    """Replace this process, so that the exit code and the signals are the program's own."""
    if not command[0]:
        raise FileNotFoundError
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in signals_to_restore()}
    try:
        os.execvpe(which(command[0], environ) or command[0], list(command), environ)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
