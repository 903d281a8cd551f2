"""This process and its neighbours."""

import os
import re
import signal


def mapped_files(process: str = "self") -> set[str]:
    with open(f"/proc/{process}/maps", "rb") as maps:
        paths = set(re.findall(rb" (/.*)", maps.read()))
    return {os.fsdecode(path).removesuffix(" (deleted)") for path in paths}


def stat_fields(process: str) -> list[bytes]:
    """Those of /proc/PID/stat that follow the program's name."""
    with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
        return file.readall().rpartition(b")")[2].split()


def open_file_count() -> int:
    return len(os.listdir("/proc/self/fd"))


def calling_programs() -> list[str]:
    """Those of which one is the user's shell, likeliest first. $SHELL names only the login one."""
    login = os.environ.get("SHELL", "")
    try:
        return [os.readlink(f"/proc/{os.getppid()}/exe"), login]
    except OSError:  # The parent is another user's, such as sudo or a job's starter.
        return [login]


def prepare_streams() -> None:
    """A terminal here needs nothing."""


def shell_bytes(code: str) -> bytes:
    """As the calling shell reads our output."""
    return os.fsencode(code)


def die_on_interrupt() -> None:
    """Python would stop waiting for its threads, and shut down under their C code, which aborts."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def interrupt_on_termination() -> None:
    """Make a closed terminal or a `kill` raise KeyboardInterrupt, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
