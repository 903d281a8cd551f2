"""A small text file in the stead of a symbolic link, which would need a privilege.

`link` copies this module into a venv: it must run on Python 3.8, with the standard library alone.
"""

import errno
import os
import stat
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    _T = TypeVar("_T")

LINK_HEAD = "gpu-env link 1"
_LONGEST_LINK = 100_000
_PATIENCE_SECONDS = 10
_NOT_EMPTY = 145  # A deleted file stays in its folder until its last reader has closed it.


def patiently(action: "Callable[[], _T]") -> "_T":
    """Windows refuses for as long as another program, such as a virus scanner, has a file open."""
    pause, deadline = 0.002, time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return action()
        except OSError as error:
            may_pass = error.errno == errno.EACCES or getattr(error, "winerror", 0) == _NOT_EMPTY
            if not may_pass or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 2, 0.5)


def read_link(path: "str | os.PathLike[str]") -> str:
    """Raises OSError for anything else."""

    def read() -> str:
        status = os.stat(path)
        if not (stat.S_ISREG(status.st_mode) and status.st_size):  # A lock's file is empty.
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LONGEST_LINK)

    head, _, target = patiently(read).rstrip("\n").partition("\n")
    if head != LINK_HEAD or not target or not target.isprintable():
        raise OSError(errno.EINVAL, "It is no link of this gpu-env's", os.fspath(path))
    return target


def contents(prefix: str) -> str:
    """The folder through which programs reach a prefix's files: its current generation."""
    hidden = os.path.join(prefix, ".gpu-env")
    try:
        return os.path.join(hidden, os.path.basename(read_link(os.path.join(hidden, "current"))))
    except OSError:
        return prefix
