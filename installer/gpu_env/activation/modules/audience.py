"""Whether those who can load a module can also read its environment."""

import os
import stat
from pathlib import Path

from gpu_env.model.prefix_paths import RECORD
from gpu_env.system.prefixes import generation_of


def barrier(prefix: Path, modules: Path) -> Path | None:
    """The folder or file that shuts out some who can reach the modules' folder."""
    ours = {*_way_to(prefix.parent), *_way_to(generation_of(prefix) / RECORD)}
    theirs = set(_way_to(modules))
    # A folder above both keeps the same people from each.
    gates = {_gate(path) for path in theirs - ours if os.path.exists(path)}
    if _OWNER in gates:
        return None
    return next((path for path in sorted(ours - theirs) if _gate(path) not in {None, *gates}), None)


_OWNER = -1


def _way_to(path: Path) -> list[Path]:
    real = Path(os.path.realpath(path))
    return [real, *real.parents]


def _gate(path: Path) -> int | None:
    """None where all may pass; else the group that may, or `_OWNER`."""
    status = path.stat()
    right = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
    if status.st_mode & right:
        return None
    return status.st_gid if status.st_mode & right << 3 else _OWNER
