"""Files: opening, rights, room, links and renaming."""

import ctypes
import fcntl
import functools
import os
import signal
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

_T = TypeVar("_T")

HAS_LINKS = True
"""Whether programs can follow what `make_link` makes."""
KEEPS_LOADED_FILES = False
"""Whether a file that a program has loaded cannot be deleted, under any of its names."""
MODE_BITS = 0o777
"""The rights that we set."""
_KEEP_SIZE = 1
_FICLONE = 0x40049409
_HERE, _NO_REPLACE, _EXCHANGE = -100, 1, 2  # AT_FDCWD, RENAME_NOREPLACE and RENAME_EXCHANGE


def patiently(action: Callable[[], _T]) -> _T:
    """Do what another program's open file could hinder for a moment. Here none can."""
    return action()


def open_file(path: str | Path, flags: int, mode: int = 0o644) -> int:
    """For bytes. It may have holes, and may be renamed or deleted while it is open."""
    return os.open(path, flags, mode)


def open_to_read(path: Path, *, wait: bool) -> BinaryIO:
    """A pipe that has no writer reads as empty. Unless `wait`, so does one that is slow."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.set_blocking(descriptor, wait)
        return open(descriptor, "rb")
    except OSError:
        os.close(descriptor)
        raise


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    return os.pread(descriptor, count, offset)


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    """As `os.write`. Other threads may read meanwhile, but not write."""
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.write(descriptor, data)


def set_mode(file: str | Path | int, mode: int) -> None:
    os.chmod(file, mode)


def is_own(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid()


def is_code(path: Path) -> bool:
    """Whether it is a library or a program of ours."""
    mode = path.lstat().st_mode
    return stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)


def is_open(path: Path) -> bool | None:
    """Whether anyone has a file open or mapped, in which case Linux refuses a write lease on it.

    None where we may not ask: the file is another user's, or its file system has no leases.
    """
    try:
        with path.open("rb") as file:
            # Whoever opens the file meanwhile sends us a signal, and the default one would kill us.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


def allocated(path: str | Path) -> int:
    return os.lstat(path).st_blocks * 512


def reserve(descriptor: int, count: int) -> int:
    """Ask the file system to set bytes aside for a file. Returns 0, or the errno of its refusal.

    `os.posix_fallocate` would write them all where the file system cannot reserve.
    """
    return ctypes.get_errno() if _fallocate()(descriptor, _KEEP_SIZE, 0, count) else 0


@functools.cache
def _fallocate() -> Callable[[int, int, int, int], int]:
    function = ctypes.CDLL(None, use_errno=True).fallocate
    function.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]
    return function


def clone(source: int, destination: int) -> bool:
    """Make a reflink, if the file system can."""
    try:
        fcntl.ioctl(destination, _FICLONE, source)
    except OSError:
        return False
    return True


def is_in_memory(folder: Path) -> bool:
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        return any(line.split()[2] == number and " - tmpfs " in line for line in mounts)
    return False


def allows_programs(folder: str | Path) -> bool:
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def temporary_folders() -> list[str]:
    places = (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~"))
    return list(filter(None, places))


def longest_path() -> int:
    return 4095


def make_link(link: Path, target: str | Path) -> None:
    link.symlink_to(target)


def set_link_time(link: Path, time_ns: int) -> None:
    os.utime(link, ns=(time_ns, time_ns), follow_symlinks=False)


def rename_if_free(source: Path, destination: Path) -> bool:
    """In one step. False where the name is taken, or the file system cannot."""
    return _rename_in_kernel(source, destination, _NO_REPLACE)


def exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step. False where the file system cannot."""
    return _rename_in_kernel(first, second, _EXCHANGE)


def _rename_in_kernel(source: Path, destination: Path, flags: int) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)  # glibc has it since 2.28.
    paths = (_HERE, os.fsencode(source), _HERE, os.fsencode(destination))
    return rename is not None and rename(*paths, flags) == 0
