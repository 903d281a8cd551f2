"""Files in a generation that gpu-env did not write, and so must not delete."""

import os
import stat
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.prefix_paths import RECORD
from gpu_env.prefix import record
from gpu_env.prefix.damage import inspect
from gpu_env.store.members import folders_of
from gpu_env.system.files import paths_under
from gpu_env.system.prefixes import generation_of


def foreign_file(generation: Path) -> Path | None:
    """One file that someone added or replaced, if there is any."""
    try:
        environment = record.load(generation)
    except record.DamagedRecord:
        paths = [path for path in paths_under(generation) if looks_foreign(generation, path)]
    else:
        paths = foreign_files(environment)
    return generation / paths[0] if paths else None


def foreign_files(environment: Environment) -> list[str]:
    return added_files(environment) + _replaced_files(environment)


def added_files(environment: Environment) -> list[str]:
    """The files and the empty folders that the record does not list."""
    listed = {RECORD, *environment.files, *environment.links}
    folders = {"lib", *folders_of(listed)}
    root = generation_of(environment.prefix)
    found = set(paths_under(root)) - listed - folders
    found.update(path for path in folders if _is_in_place_of_folder(root / path))
    return sorted(found - folders_of(found))


def _is_in_place_of_folder(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _replaced_files(environment: Environment) -> list[str]:
    """A byte that the disk changed leaves the size and the time, so it is not among these."""
    root = generation_of(environment.prefix)
    return [
        damage.path
        for damage in inspect(environment, deep=False)
        if damage.id in ("file-changed", "link-changed") and _holds_bytes(root / damage.path)
    ]


def _holds_bytes(path: Path) -> bool:
    return os.path.lexists(path) and path.lstat().st_size > 0


def looks_foreign(generation: Path, path: str) -> bool:
    """For when the record is lost: our files are read-only, and older than our `lib64` link."""
    status = (generation / path).lstat()
    if stat.S_ISLNK(status.st_mode):
        return not Path(os.path.realpath(generation / path)).is_relative_to(generation.resolve())
    if path == RECORD or stat.S_ISDIR(status.st_mode):
        return False
    link = generation / "lib64"
    later = link.is_symlink() and status.st_mtime_ns > link.lstat().st_mtime_ns
    return bool(status.st_mode & stat.S_IWUSR) or (later and status.st_size > 0)
