"""Writing and copying large files, as cheaply as the file system allows."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from gpu_env.model.errors import GpuEnvError
from gpu_env.system.files import delete
from gpu_env.system.native import filing


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    """A disk that is filling up takes part of a write, and reports the error on the next."""
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def write_all_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    view = memoryview(data)
    while view:
        count = filing.write_at(descriptor, view, offset)
        view, offset = view[count:], offset + count


def can_clone(source: str, folder: Path) -> bool:
    """Whether a copy in `folder` can be a reflink, and so take no disk."""
    with suppress(OSError), open(source, "rb") as old, tempfile.TemporaryFile(dir=folder) as new:
        return filing.clone(old.fileno(), new.fileno())
    return False


def copy(source: str | Path, destination: str | Path) -> None:
    """Make an independent file: a reflink where that works, else a plain copy."""
    with open(source, "rb") as old, open(destination, "xb") as new:
        if filing.clone(old.fileno(), new.fileno()):
            return
    shutil.copyfile(source, destination)


def copy_with_times(source: str | Path, destination: str | Path) -> None:
    copy(source, destination)
    status = os.stat(source)
    os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        copy_with_times(source, destination)


def link_or_copy_with_mode(source: str, destination: str) -> None:
    link_or_copy(source, destination)
    if not os.path.samefile(source, destination):
        shutil.copymode(source, destination)


def can_link(source: Path, folder: Path) -> bool:
    """Whether `folder`, which we have locked, may hold a hard link to this file."""
    link = folder / "link-test"
    try:
        link.unlink(missing_ok=True)
        os.link(source, link)
        filing.patiently(link.unlink)
    except OSError:
        return False
    return True


def can_link_between(source: Path, folder: Path) -> bool:
    """The same for a file that we will make in the folder `source`."""
    file = source / "link-test-source"
    try:
        file.touch()
        return can_link(file, folder)
    except OSError:
        return False
    finally:
        delete(file)


def allocated(path: Path) -> int:
    try:
        return filing.allocated(path)
    except FileNotFoundError:
        return 0


def over_quota(folder: Path, needed: int) -> bool:
    """Free space says nothing of quotas, so reserve the bytes for a moment."""
    if needed <= 0 or filing.is_in_memory(folder):
        return False
    with tempfile.TemporaryFile(dir=folder) as file:
        return filing.reserve(file.fileno(), needed) == errno.EDQUOT


def scratch_parent() -> str:
    """A temporary folder, if possible on a file system that is not mounted `noexec`."""
    allows = {}
    for place in filing.temporary_folders():
        with suppress(OSError):
            if os.path.isdir(place) and os.access(place, os.W_OK | os.X_OK):
                allows[os.path.abspath(place)] = filing.allows_programs(place)
    if not allows:
        raise GpuEnvError(
            "cannot make a temporary folder",
            cause="there is no temporary folder that you may write to",
            hint="set TMPDIR to one",
        )
    return max(allows, key=allows.__getitem__)
