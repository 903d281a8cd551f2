"""Sealing a file, and telling later whether it is still the same."""

import hashlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from gpu_env.model.environment import File
from gpu_env.system import machine
from gpu_env.system.native import filing
from gpu_env.system.threads import Pool

Fault = Literal["missing", "changed", "unreadable", "mode"]


def worker_count() -> int:
    """Threads for one wheel or prefix. The cap keeps memory flat, and spares a login node."""
    return min(max(machine.core_count(), 2), 6)


def sha256_of(path: Path) -> str:
    with open(filing.open_file(path, os.O_RDONLY), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def mode_of(file: File) -> int:
    return (0o555 if file.executable else 0o444) & filing.MODE_BITS


def needs_chmod(status: os.stat_result, file: File) -> bool:
    """Only its owner may change a file's mode, and added rights do no harm."""
    if filing.is_own(status):
        return status.st_mode & filing.MODE_BITS != mode_of(file)
    return bool(mode_of(file) & ~status.st_mode)


def seal(path: str | Path, file: File) -> File:
    """Make a new file read-only for all. Its bytes set its mode, so every source gives the same."""
    descriptor = filing.open_file(path, os.O_RDONLY)
    try:
        executable = os.read(descriptor, 4).startswith((b"\x7fELF", b"#!"))
        status = os.fstat(descriptor)
        sealed = File(file.sha256, file.size, executable, status.st_mtime_ns)
        if status.st_nlink == 1 or status.st_mode & mode_of(sealed) != mode_of(sealed):
            filing.set_mode(descriptor, mode_of(sealed))  # A link to a site's file keeps its mode.
    finally:
        os.close(descriptor)
    return sealed


def find_faults(folder: Path, files: Mapping[str, File], *, deep: bool) -> dict[str, Fault]:
    """Compare files with their records. Unless `deep`, hash only those whose time has changed."""
    faults: dict[str, Fault] = {}
    doubtful = []
    for name, file in files.items():
        try:
            status = os.lstat(f"{folder}/{name}")
        except OSError as error:
            faults[name] = "unreadable" if isinstance(error, PermissionError) else "missing"
            continue
        if not stat.S_ISREG(status.st_mode) or status.st_size != file.size:
            faults[name] = "changed"
            continue
        # Sites add write bits for a project's group; only a lost right does harm.
        if status.st_mode & mode_of(file) != mode_of(file):
            faults[name] = "mode"
        if deep or status.st_mtime_ns != file.mtime_ns:
            doubtful.append(name)

    def compare(name: str) -> None:
        try:
            if sha256_of(folder / name) != files[name].sha256:
                faults[name] = "changed"
        except OSError:
            faults[name] = "unreadable"

    with Pool(worker_count()) as pool:
        list(pool.map(compare, sorted(doubtful, key=lambda name: -files[name].size)))
    return dict(sorted(faults.items()))
