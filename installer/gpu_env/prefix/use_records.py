"""Where to look for what uses an environment: a small file for each venv, project or module folder.

A record proves nothing, and is checked against the real file. It lies in its writer's home, which
outlasts the environment, and in the prefix's hidden folder, where people with other homes see it.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from gpu_env.model.errors import InputError
from gpu_env.model.reporter import Reporter
from gpu_env.model.table import NewerFormat, one_of
from gpu_env.prefix import registry, sites
from gpu_env.prefix.generations import USE_RECORDS, hidden_folders, real_prefix
from gpu_env.system.documents import read_json
from gpu_env.system.files import make_folders, write_text
from gpu_env.system.machine import node_name
from gpu_env.system.native import mounts

VENV, PROJECT, MODULES = "venv", "project", "modules"
_FORMAT = 1
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class UseRecord:
    kind: str
    path: str
    home: str
    prefixes: tuple[str, ...] = ()
    """Those that it used when it was recorded."""
    mount: str | None = None
    """The mount point above it, which tells a deleted folder from an unmounted one."""
    node: str | None = None
    """Set where it is on one node's own disk, and other nodes may share the environment."""


def home_folder() -> Path:
    return Path(registry.home(), "uses")


def folders_of(prefix: str) -> list[Path]:
    return [folder for folder in hidden_folders(Path(prefix)) if os.path.isdir(folder)]


def files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.glob(USE_RECORDS))
    return []


def read(file: Path) -> UseRecord | None:
    """None for a damaged one. Raises NewerFormat."""
    try:
        table = read_json(file, what="record of a use", limit=_MAX_BYTES)
        table.check_version("version", _FORMAT)
        return UseRecord(
            table.text("kind", one_of(VENV, PROJECT, MODULES)),
            table.text("path"),
            table.text("home"),
            table.texts("prefixes"),
            table.optional_text("mount"),
            table.optional_text("node"),
        )
    except NewerFormat:
        raise
    except InputError:
        return None


def record(kind: str, path: Path, prefixes: Iterable[str], reporter: Reporter) -> None:
    """From now on `path` uses these, and no others. An unwritable folder is passed over."""
    path, used = path.resolve(), tuple(sorted(set(map(real_prefix, prefixes))))
    key = os.fsencode("\0".join([kind, str(path), os.path.realpath(registry.home())]))
    name = USE_RECORDS.replace("*", hashlib.sha256(key).hexdigest()[:24])
    with suppress(NewerFormat):
        earlier = read(home_folder() / name)
        left = set(earlier.prefixes if earlier else ()) - set(used)
        for folder in [*_shared_folders(left), *([] if used else [home_folder()])]:
            with suppress(OSError):
                (folder / name).unlink()
    if not used:
        return
    is_shared = any(mounts.is_on_network(Path(prefix)) for prefix in used)
    node = node_name() if is_shared and not mounts.is_on_network(path) else None
    use = UseRecord(kind, str(path), registry.home(), used, mounts.point_of(path), node)
    text = json.dumps({"version": _FORMAT, **asdict(use)})
    folders, failures = [home_folder(), *_shared_folders(used)], []
    for folder in folders:
        try:
            make_folders(folder)
            write_text(folder / name, text, flush=True)
        except OSError as error:
            failures.append(f"{error.strerror}: {folder}")
    if len(failures) == len(folders):
        reporter.warn(f"`gpu-env remove` may not see that {path} needs it ({failures[0]})")


def _shared_folders(prefixes: Iterable[str]) -> list[Path]:
    """A site is only read."""
    return [
        folder for prefix in prefixes if not sites.holds(prefix) for folder in folders_of(prefix)
    ]
