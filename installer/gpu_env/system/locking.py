"""One writer at a time.

With a single lock, eight installs at once make one download, `gc` cannot race an install, and
whatever lies in a staging folder belongs to a dead process. Readers never take it.
"""

import errno
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from gpu_env.model.reporter import Reporter
from gpu_env.system.files import make_folders, read_start
from gpu_env.system.machine import node_name
from gpu_env.system.native import filing

_TRY_SECONDS = 1.0
_held: set[tuple[int, Path]] = set()


@contextmanager
def locked(path: Path, reporter: Reporter) -> Iterator[None]:
    """The holder may take it again, and may delete the file and its folder as its last act."""
    holding = (threading.get_ident(), path)
    if holding in _held:
        yield
        return
    nameplate, told = path.with_suffix(".holder"), set()
    while not (lock := _try_lock(path)):
        # Between two holders there is no name, which is no news.
        if (holder := _read_holder(nameplate)) not in told:
            told |= {holder, ""}
            reporter.note(
                f"waiting for another gpu-env{holder and f', {holder}'} "
                f"(if none runs on any node, delete {path}*)"
            )
    try:
        _held.add(holding)
        with suppress(OSError):  # The disk may be full.
            nameplate.unlink(missing_ok=True)
            with nameplate.open("x", errors="replace") as file:
                filing.set_mode(file.fileno(), 0o644)
                file.write(f"process {os.getpid()} on {node_name()}")
        yield
    finally:
        _held.discard(holding)
        with suppress(OSError):
            nameplate.unlink()
        lock.release()


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    lock = _try_lock(path)
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()


def _read_holder(nameplate: Path) -> str:
    try:
        holder = read_start(nameplate, 300, wait=False).decode(errors="replace")
    except OSError:
        return ""
    return holder if holder.isprintable() else ""


def _try_lock(path: Path) -> filelock.BaseFileLock | None:
    make_folders(path.parent)
    try:
        with warnings.catch_warnings(action="ignore"):  # It warns as it falls back on ENOSYS.
            lock: filelock.BaseFileLock = filelock.FileLock(path)
            try:
                lock.acquire(_TRY_SECONDS)
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                lock = filelock.SoftFileLock(path.with_suffix(".pid"))
                lock.acquire(_TRY_SECONDS)
    except (filelock.Timeout, FileNotFoundError):
        return None
    return lock
