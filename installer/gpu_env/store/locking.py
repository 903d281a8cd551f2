"""One writer at a time.

With a single lock, eight installs at once make one download, `gc` cannot race an install, and
whatever lies in a staging folder belongs to a dead process. Readers never take it.
"""

import errno
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from gpu_env.files import make_folders
from gpu_env.model.reporter import Reporter

_QUIET_SECONDS = 1.0


@contextmanager
def locked(path: Path, reporter: Reporter) -> Iterator[None]:
    make_folders(path.parent)
    lock: filelock.BaseFileLock = filelock.FileLock(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # It warns as it falls back on ENOSYS.
            _acquire(lock, reporter)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        lock = filelock.SoftFileLock(path.with_suffix(".pid"))
        _acquire(lock, reporter)
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: filelock.BaseFileLock, reporter: Reporter) -> None:
    try:
        lock.acquire(timeout=_QUIET_SECONDS)
    except filelock.Timeout:
        reporter.note(
            f"waiting for another gpu-env (if none runs on any node, delete {lock.lock_file})"
        )
        lock.acquire()
