"""Reading what people saved, and writing files that are whole or absent."""

import errno
import glob
import json
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from gpu_env.model.errors import FileTooLarge, GpuEnvError, InputError
from gpu_env.model.prefix_paths import slashed
from gpu_env.model.wording import size
from gpu_env.system.native import filing
from gpu_env.system.renaming import is_placeholder, rename_new


def read_text(path: Path, *, what: str, limit: int) -> str:
    """Read a user's file, or standard input for `-`, in any usual encoding and line ending."""
    if str(path) == "-" and sys.stdin is None:
        raise InputError(
            f"cannot read the {what} from standard input",
            cause="standard input is closed",
            hint="pipe it in, or name a file in place of -",
        )
    try:
        data = sys.stdin.buffer.read(limit + 1) if str(path) == "-" else read_start(path, limit + 1)
    except OSError as error:
        raise InputError(
            f"cannot read the {what} {path}",
            cause=error.strerror or str(error),
            hint="check the path, and that you may read it",
        ) from error
    if len(data) > limit:
        raise FileTooLarge(
            f"cannot read the {what} {path}",
            cause=f"it is larger than {size(limit)}, the limit for a {what}",
            hint="check that this is the right file",
        )
    return decode(data)


def read_start(path: Path, count: int, *, wait: bool = True) -> bytes:
    """A pipe that has no writer reads as empty. Unless `wait`, so does one that is slow."""
    with filing.open_to_read(path, wait=wait) as file:
        return file.read(count) or b""


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ending."""
    # A log that was emptied while its job ran starts with zeros, which tell nothing.
    text = data.decode(json.detect_encoding(data.lstrip(b"\0")), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_text(
    path: Path, text: str, *, mode: int = 0o644, flush: bool = False, is_new: bool = False
) -> None:
    """Replace a file by one rename. It gets `mode` whatever the umask.

    With `flush`, a power cut cannot leave it empty. With `is_new`, raises FileExistsError rather
    than replace a file.
    """
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(text)
            if flush:
                file.flush()
                os.fsync(file.fileno())
        filing.set_mode(temporary, mode)
        if is_new:
            rename_new(temporary, path)
        else:
            move(temporary, path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        if os.path.lexists(temporary):
            delete(temporary)


def move(source: Path, destination: Path) -> None:
    """By one rename. A file takes the place of a file."""
    filing.patiently(lambda: source.replace(destination))


def delete(path: Path) -> None:
    """A file or a link, if it is there."""
    filing.patiently(lambda: path.unlink(missing_ok=True))


def delete_tree(folder: Path) -> None:
    filing.patiently(lambda: shutil.rmtree(folder))


def write_among_others(path: Path, text: str, check: Callable[[Path], object]) -> None:
    """Write in a user's folder. `check` raises where the file that is there must stay."""
    while True:
        is_new = not os.path.lexists(path)
        if not is_new and not is_placeholder(path):
            check(path)
        try:
            write_text(path, text, flush=True, is_new=is_new)
            break
        except (FileExistsError, FileNotFoundError):
            # A file has appeared, or another writer has finished and taken ours for a leftover.
            if not path.is_file():
                check(path)
                raise
    delete_leftovers(path)


def delete_leftovers(path: Path) -> None:
    """What killed writers of a file left beside it."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            leftover.unlink()


def make_folders(path: Path) -> None:
    """Make a folder and its parents. Those that we make are open to all, whatever the umask."""
    if path.is_dir():
        return
    if path.parent != path and not os.path.lexists(path.parent):  # A drive may be absent.
        make_folders(path.parent)
    try:
        path.mkdir()
    except FileExistsError:
        if not path.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "It is not a folder", str(path)) from None
    else:
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & 0o755 != 0o755:
            filing.set_mode(path, mode | 0o755)


def make_folders_for(top: Path, paths: Collection[str]) -> None:
    """Make the folders in which these relative paths lie, if the system can name them all."""
    longest = max(paths, key=len, default="")
    if (excess := len(f"{top}/{longest}") - filing.longest_path()) > 0:
        raise GpuEnvError(
            f"cannot write {longest}",
            cause=f"its path would pass this system's limit of {filing.longest_path()} characters",
            hint=f"choose a GPU_ENV_HOME or a --prefix that is shorter by {excess} or more",
        )
    for folder in sorted({path.rpartition("/")[0] for path in paths}):
        make_folders(top / folder)


def remove_if_empty(folder: Path) -> None:
    """NFS and FUSE keep a deleted file under another name, until just after it is closed."""
    with suppress(OSError):
        for _ in range(100):
            names = os.listdir(folder)
            if not names or not all(name.startswith((".nfs", ".fuse_hidden")) for name in names):
                break
            time.sleep(0.02)
        folder.rmdir()


def paths_under(folder: Path) -> list[str]:
    """Everything in a folder, by relative path. Links are not followed."""
    return sorted(
        slashed(os.path.relpath(os.path.join(parent, name), folder))
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )


def disk_use(folders: Iterable[Path]) -> int:
    """Hard links count once."""
    return sum(file_sizes(folders).values())


def file_sizes(
    folders: Iterable[Path], *, theirs_alone: bool = False
) -> dict[tuple[int, int], int]:
    """With `theirs_alone`, only of the files that deleting the folders would free."""
    sizes, links_elsewhere = {}, dict[tuple[int, int], int]()
    for folder in dict.fromkeys(folders):
        for parent, _, files in os.walk(folder):
            for name in files:
                with suppress(OSError):
                    status = os.lstat(path := os.path.join(parent, name))
                    file = status.st_dev, status.st_ino
                    # A partial download has holes, and a half-unpacked file has room set aside.
                    is_partial = name.endswith(".part") or "/staging/" in parent
                    sizes[file] = filing.allocated(path) if is_partial else status.st_size
                    links_elsewhere[file] = links_elsewhere.get(file, status.st_nlink) - 1
    return {file: sizes[file] for file in sizes if not theirs_alone or links_elsewhere[file] < 1}


def check_deletable(folder: Path) -> None:
    """Raises PermissionError where deleting a folder would stop half-way."""
    inside = (os.path.join(parent, name) for parent, names, _ in os.walk(folder) for name in names)
    for path in (str(folder.parent), str(folder), *filterfalse(os.path.islink, inside)):
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)


def check_replaceable(path: Path, what: str, read: Callable[[Path], object]) -> None:
    """Only nothing, an empty file, or a file that `read` accepts may be written over."""
    if str(path) == "-":
        raise InputError(
            f"cannot write a {what} to standard output",
            cause="-o takes the name of a file",
            hint="name a file, and print that",
        )
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    refusal = InputError(
        f"will not overwrite {path}",
        cause=f"it exists, and is not a {what} that this gpu-env can read",
        hint="name another file with -o, or remove this one first",
    )
    if not path.is_file():
        raise refusal
    try:
        read(path)
    except InputError as error:
        raise refusal from error
