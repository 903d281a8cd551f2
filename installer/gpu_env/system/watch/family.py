"""The processes of a job, as /proc shows them. Reading that neither stops them nor tells them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from gpu_env.system.posix.processes import stat_fields

_CODE = re.compile(rb" r.x. [^/\n]*(/.*)")
_DEVICE = re.compile(rb" (/dev/(?!shm/|zero)\S+)")
_VARIABLE = re.compile(rb"(?:^|\0)(LD_LIBRARY_PATH|LD_PRELOAD|CUDA_VISIBLE_DEVICES)=([^\0]*)")
_PF_FORKNOEXEC = 0x40


@dataclass(frozen=True)
class Image:
    """A program, and what its loader and the driver were told."""

    executable: str
    library_path: str
    preloads: str
    visible_gpus: str | None = None


@dataclass(frozen=True)
class Sighting:
    pid: int
    image: Image
    code: frozenset[str]
    """The files that it has mapped to run."""
    unloaded: frozenset[str]
    """Those that it had at the last look, and has no more."""
    is_new: bool
    """Whether this is the first sight of it since an exec."""
    devices: frozenset[str]
    """Those that it has mapped."""


@dataclass(frozen=True)
class _Status:
    parent: int
    is_fork: bool
    born: int
    size: int


class Family:
    """A process, its descendants, and any other whose library path holds `mark`.

    The mark finds an orphan, and a task that a daemon starts on this node for `srun`.
    """

    def __init__(self, root: int, mark: str | None) -> None:
        self._mark = mark
        self._born = status.born if (status := _status(root)) else 0
        self._members: dict[int, tuple[_Status, Sighting] | None] = {root: None}
        self._older: set[int] = set()
        self.has_closed_member = False
        """Whether one may not be read, as when it is setuid or another user's."""

    def look(self) -> Iterator[Sighting]:
        """Those that are new, or whose memory has changed in size."""
        yield from self._look_at(list(self._members))
        yield from self._look_at(self._newcomers())

    def _look_at(self, pids: Iterable[int]) -> Iterator[Sighting]:
        for pid in pids:
            before, status = self._members[pid], _status(pid)
            if not status or (before and before[0].born != status.born):
                del self._members[pid]
            elif status.size and not (before and before[0] == status):
                try:
                    image, maps = _image(pid), _read(pid, "maps")
                except OSError as error:
                    # One that is ending refuses too.
                    is_alive = (now := _status(pid)) is not None and now.size > 0
                    self.has_closed_member |= is_alive and isinstance(error, PermissionError)
                    continue
                earlier, code = None, _paths(_CODE, maps)
                if before and before[1].image == image and not before[0].is_fork:
                    earlier = before[1]
                unloaded = earlier.code - code if earlier and code else frozenset()
                is_new = not (status.is_fork or earlier)
                sighting = Sighting(pid, image, code, unloaded, is_new, _paths(_DEVICE, maps))
                self._members[pid] = status, sighting
                yield sighting

    def _newcomers(self) -> Iterator[int]:
        pids: set[int] = set()
        with suppress(OSError):
            pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._older &= pids
        for pid in sorted(pids - self._older - self._members.keys()):
            if not (status := _status(pid)):
                continue
            if status.born < self._born:
                self._older.add(pid)
            elif status.parent in self._members or self._is_marked(pid):
                self._members[pid] = None
                yield pid

    def _is_marked(self, pid: int) -> bool:
        with suppress(OSError):
            return self._mark is not None and self._mark in _image(pid).library_path
        return False


def belongs_to(pid: int, root: int, mark: str) -> bool:
    """Whether it descends from `root`, or has `mark` among its variables as an orphan may."""
    with suppress(OSError):
        if mark and os.fsencode(mark) in _read(pid, "environ"):
            return True
    while pid > 1 and (status := _status(pid)):
        if (pid := status.parent) == root:
            return True
    return False


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()


def _status(pid: int) -> _Status | None:
    try:
        fields = stat_fields(str(pid))
        parent, flags, born, size = (int(fields[place]) for place in (1, 6, 19, 20))
    except (OSError, IndexError):
        return None
    return _Status(parent, bool(flags & _PF_FORKNOEXEC), born, size)


def _image(pid: int) -> Image:
    variables = dict(_VARIABLE.findall(_read(pid, "environ")))
    visible = variables.get(b"CUDA_VISIBLE_DEVICES")
    return Image(
        os.readlink(f"/proc/{pid}/exe"),
        os.fsdecode(variables.get(b"LD_LIBRARY_PATH", b"")),
        os.fsdecode(variables.get(b"LD_PRELOAD", b"")),
        None if visible is None else os.fsdecode(visible),
    )


def _paths(pattern: re.Pattern[bytes], maps: bytes) -> frozenset[str]:
    return frozenset(os.fsdecode(path).removesuffix(" (deleted)") for path in pattern.findall(maps))
