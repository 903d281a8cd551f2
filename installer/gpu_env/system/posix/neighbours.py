"""What the other processes on this node have open."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpu_env.system.neighbour import Neighbour
from gpu_env.system.posix.processes import mapped_files, stat_fields

_PARENT, _GROUP, _START_TIME = 1, 2, 19
"""Their places in `stat_fields`."""


@dataclass(frozen=True)
class _Process:
    id: int
    user: int
    groups: frozenset[int]
    started: float


def neighbours() -> Iterator[Neighbour]:
    """The other processes that we may look at."""
    own, ancestors = stat_fields("self"), _ancestors()
    for process in _process_ids():
        if int(process) == os.getpid():
            continue
        with suppress(OSError):
            mapped, fields = mapped_files(process), stat_fields(process)
            is_later = int(fields[_START_TIME]) >= int(own[_START_TIME])
            is_piped = fields[_GROUP] == own[_GROUP] and _link(process, "fd/0").startswith("pipe:")
            name = _words(process, "comm")[0].strip()
            yield Neighbour(
                int(process),
                name if name.isprintable() else ascii(name),
                _words(process, "cmdline")[:-1],
                dict(entry.partition("=")[::2] for entry in _words(process, "environ")),
                _link(process, "cwd"),
                mapped,
                {_link(process, f"fd/{number}") for number in os.listdir(f"/proc/{process}/fd")},
                process in ancestors or (is_later and is_piped),
            )


def _ancestors() -> set[str]:
    found, process = set(), "self"
    with suppress(OSError):  # The first process has the parent 0.
        while True:
            process = stat_fields(process)[_PARENT].decode()
            found.add(process)
    return found


def _words(process: str, name: str) -> list[str]:
    return os.fsdecode(Path("/proc", process, name).read_bytes()).split("\0")


def _link(process: str, name: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{process}/{name}")
    return ""


def _process_ids() -> list[str]:
    return list(filter(str.isdecimal, os.listdir("/proc")))


def files_in_use() -> set[str]:
    """The files mapped by every process that we may look at."""
    paths: set[str] = set()
    for process in _process_ids():
        with suppress(OSError):
            paths |= mapped_files(process)
    return paths


def colleague(shared: Path, until: float) -> int | None:
    """A process that we may not look at, of someone who shares a folder, and started by then."""
    folder = shared.stat()
    for process in _unreadable_processes():
        in_group = folder.st_gid in process.groups and folder.st_mode & stat.S_IWGRP
        shares = in_group or process.user == folder.st_uid or folder.st_mode & stat.S_IWOTH
        if shares and process.user not in (0, os.geteuid()) and process.started <= until:
            return process.id
    return None


def _unreadable_processes() -> list[_Process]:
    """Those that `files_in_use` may not look at."""
    found = []
    for process in _process_ids():
        with suppress(OSError):
            try:
                mapped_files(process)
            except PermissionError:
                found.append(_describe(process))
    return found


def _describe(process: str) -> _Process:
    lines = Path("/proc", process, "status").read_bytes().splitlines()
    status = {key: value.split() for key, _, value in (line.partition(b":") for line in lines)}
    fields = stat_fields(process)
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    groups = frozenset(map(int, [*status[b"Gid"], *status[b"Groups"]]))
    started = booted + int(fields[_START_TIME]) / os.sysconf("SC_CLK_TCK")
    return _Process(int(process), int(status[b"Uid"][0]), groups, started)
