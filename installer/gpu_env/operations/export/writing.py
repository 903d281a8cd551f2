"""Writing an export whole or not at all. The same environment always gives the same bytes."""

import errno
import gzip
import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.prefix_paths import RECORD
from gpu_env.model.reporter import Reporter
from gpu_env.model.wording import size
from gpu_env.operations.export.parts import TIME, Part, parts_in
from gpu_env.store import space
from gpu_env.store.members import folders_of
from gpu_env.system.disk import can_clone, copy
from gpu_env.system.files import make_folders

_GZIP = (".tar.gz", ".tgz")
_OTHER_ARCHIVES = (".zip", ".zst", ".xz", ".bz2", ".gz", ".sif", ".sqsh")


@dataclass(frozen=True)
class Tree:
    files: Mapping[str, str | bytes]
    """The path of each one's source, or its contents."""
    executables: frozenset[str]
    links: Mapping[str, str]

    @property
    def folders(self) -> list[str]:
        return sorted({"lib", *folders_of([*self.files, *self.links])})

    def mode(self, path: str) -> int:
        return 0o755 if path in self.executables else 0o644

    def size(self, path: str) -> int:
        source = self.files[path]
        return len(source) if isinstance(source, bytes) else os.path.getsize(source)


def is_tar(destination: Path) -> bool:
    return destination.name.lower().endswith((".tar", *_GZIP))


def check(destination: Path) -> None:
    if not is_tar(destination) and destination.name.lower().endswith(_OTHER_ARCHIVES):
        cause, hint = "only .tar and .tar.gz archives are written", "name a .tar, or a folder"
    elif not is_tar(destination) and set(":;").intersection(str(destination)):
        cause, hint = "a path with : or ; in it cannot be put in search paths", "choose another"
    elif Part.of(destination).folder.exists() or _is_free(destination):
        return  # What a killed export left is judged under its lock.
    else:
        raise _taken(destination)
    raise InputError(f"cannot export to {destination}", cause=cause, hint=hint)


def _is_free(destination: Path) -> bool:
    if not os.path.lexists(destination):
        return True
    if is_tar(destination) or not destination.is_dir():
        return False
    ignored = {"lost+found", *(part.folder.name for part in parts_in(destination))}
    return set(os.listdir(destination)) <= ignored


def _taken(destination: Path) -> InputError:
    hint = "remove it, or name a new file or an empty folder"
    return InputError(f"cannot export to {destination}", cause="it is there already", hint=hint)


def write(tree: Tree, destination: Path, reporter: Reporter) -> None:
    part = Part.of(destination)
    is_retry = part.folder.exists()
    if part.folder.parent != destination and destination.is_dir():
        with part.held(reporter):  # The folder has appeared since an earlier export began.
            part = Part(destination / part.folder.name)
            if is_retry and _holds(destination, tree):
                return
    with part.held(reporter):
        for other in parts_in(destination):
            if other != part:
                other.delete_if_dead()
        if not _is_free(destination):
            if is_retry and _holds(destination, tree):
                return
            raise _taken(destination)
        needed = _room(tree, destination, part.folder)
        if reason := space.shortage(part.folder, needed):
            raise _full(destination, f"the export needs {size(needed)}, and {reason}")
        try:
            if is_tar(destination):
                _write_tar(tree, part.staged, destination.name)
            else:
                _write_folder(tree, part.staged)
            if not _is_free(destination):
                raise _taken(destination)
            part.move_to(destination)
        except FileExistsError as error:
            raise _taken(destination) from error
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _full(destination, os.strerror(error.errno)) from error
            raise


def _holds(destination: Path, tree: Tree) -> bool:
    """Whether this very export is there. Its record comes last, and has each file's hash."""
    with suppress(OSError, EOFError, KeyError, tarfile.TarError):
        if not is_tar(destination):
            return (destination / RECORD).read_bytes() == tree.files[RECORD]
        with tarfile.open(destination) as tar:
            record = tar.extractfile(RECORD)
            return record is not None and record.read() == tree.files[RECORD]
    return False


def _room(tree: Tree, destination: Path, folder: Path) -> int:
    """The disk that it will take. How far gzip shrinks it shows only as it is written."""
    if destination.name.lower().endswith(_GZIP):
        return 0
    if is_tar(destination):
        blocks = sum(
            len(member.tobuf(tarfile.GNU_FORMAT)) + space.round_up(member.size, tarfile.BLOCKSIZE)
            for member in _members(tree)
        )
        return space.round_up(blocks + 2 * tarfile.BLOCKSIZE, tarfile.RECORDSIZE)
    copied = {path: source for path, source in tree.files.items() if isinstance(source, str)}
    is_cloned = bool(copied) and can_clone(max(copied.values(), key=os.path.getsize), folder)
    written = [path for path in tree.files if not (is_cloned and path in copied)]
    # NFS states its transfer size.
    block = min(os.statvfs(folder).f_frsize or space.BLOCK, space.BLOCK)
    return sum(space.round_up(tree.size(path), block) for path in written)


def _full(destination: Path, cause: str) -> GpuEnvError:
    hint = "free some space, choose another disk, or export less with --for-binary"
    return GpuEnvError(f"not enough disk space for {destination}", cause=cause, hint=hint)


def _write_folder(tree: Tree, folder: Path) -> None:
    for name in tree.folders:
        make_folders(folder / name)
    for path, source in tree.files.items():
        if isinstance(source, bytes):
            (folder / path).write_bytes(source)
        else:
            copy(source, folder / path)  # A hard link would share a change with the store.
        os.chmod(folder / path, tree.mode(path))
        os.utime(folder / path, (TIME, TIME))
    for path, target in tree.links.items():
        (folder / path).symlink_to(target)
        os.utime(folder / path, (TIME, TIME), follow_symlinks=False)


def _write_tar(tree: Tree, file: Path, name: str) -> None:
    with ExitStack() as stack:
        stream: IO[bytes] | gzip.GzipFile = stack.enter_context(file.open("xb"))
        if name.lower().endswith(_GZIP):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        tar = stack.enter_context(tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT))
        for member in _members(tree):
            if (source := tree.files.get(member.name)) is None:
                tar.addfile(member)
                continue
            with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as data:
                tar.addfile(member, data)


def _members(tree: Tree) -> Iterator[tarfile.TarInfo]:
    for path in sorted([*tree.folders, *tree.files, *tree.links]):
        member = tarfile.TarInfo(path)
        member.mtime, member.mode = TIME, 0o755
        if path in tree.files:
            member.size, member.mode = tree.size(path), tree.mode(path)
        else:
            member.type = tarfile.SYMTYPE if path in tree.links else tarfile.DIRTYPE
            member.linkname = tree.links.get(path, "")
        yield member
