"""Which environment `sync` made for a project. `run` imports this module.

The answer is true of one home only, so it is kept there, and not in the project.
"""

import os
import sys

from gpu_env.model.errors import InputError, our_command
from gpu_env.system.prefixes import is_environment
from gpu_env.system.projects import LOCK, nearest_with

_FORMAT = "1"


def _crc32(data: bytes) -> int:
    import zlib  # Outside a project, `run` does without it.

    return zlib.crc32(data)


def find_pointer(home: str, project: str) -> "tuple[str, tuple[str, str] | None]":
    """The project's file, with the checksum and the prefix in it. Else a path that is free."""
    name = f"{os.path.basename(project)[:40]}-{_crc32(os.fsencode(project)):08x}"
    path = f"{home}/projects/{name}"
    fields = _read(path)
    if fields and fields[0] == project:
        return path, fields[1:]
    # Two projects can have the same CRC, and the later one's file then has a longer name.
    for other in _files(home):
        if other.startswith(f"{path}-") and (found := _read(other)) and found[0] == project:
            return other, found[1:]
    return f"{path}-{os.urandom(4).hex()}" if fields else path, None


def pointers(home: str) -> dict[str, str]:
    """The prefix of each project that was synced, whether or not either is still there."""
    return {fields[0]: fields[2] for fields in map(_read, _files(home)) if fields}


def _files(home: str) -> list[str]:
    try:
        names = sorted(os.listdir(f"{home}/projects"))
    except OSError:
        return []
    return [f"{home}/projects/{name}" for name in names if not name.endswith(".tmp")]


def _read(path: str) -> "tuple[str, str, str] | None":
    try:
        with open(path, "rb") as file:
            version, project, checksum, prefix = os.fsdecode(file.read()).split("\0")
    except (OSError, ValueError):
        return None
    return (project, checksum, prefix) if version == _FORMAT else None


def pointer_text(project: str, prefix: str) -> str:
    return "\0".join([_FORMAT, project, _checksum(project), prefix])


def _checksum(project: str) -> str:
    with open(f"{project}/{LOCK}", "rb") as file:
        return str(_crc32(file.read().replace(b"\r\n", b"\n")))


def synced_prefix(home: str, project: str) -> "tuple[str, bool] | None":
    """The prefix, and whether the lock is still the one that it was made from."""
    _, pointer = find_pointer(home, project)
    try:
        return (pointer[1], pointer[0] == _checksum(project)) if pointer else None
    except OSError:
        return None


def project_environment(home: str) -> str | None:
    """That of the project around the working folder, if there is one."""
    if not (project := nearest_with(LOCK)):
        return None
    if not (synced := synced_prefix(home, project)):
        print(f"warning: {project} is not synced, so run `gpu-env sync`", file=sys.stderr)
        return None
    prefix, is_current = synced
    if not (is_current and is_environment(prefix)):
        raise InputError(
            f"the environment of {project} is out of date",
            cause=f"{prefix} is gone" if is_current else f"{LOCK} has changed since it was synced",
            hint=our_command("sync", rest="or name another with --env"),
        )
    return prefix
