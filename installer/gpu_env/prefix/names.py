"""Giving environments their names. `gpu_env.prefix.locate` reads them."""

import hashlib
import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError
from gpu_env.model.prefix_paths import HIDDEN_SUFFIX
from gpu_env.model.steps import lead, ours
from gpu_env.prefix import registry
from gpu_env.prefix.generations import hidden_folders, is_removed
from gpu_env.system.files import delete, make_folders, move
from gpu_env.system.native import filing, places

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")


def check_name(name: str) -> None:
    if name.lower() == "auto":
        cause = "it is reserved for choosing an environment on each node"
    elif not _NAME.fullmatch(name):
        cause = "a name is up to 64 letters, digits and . _ + -, and starts with a letter or digit"
    elif re.search(places.FORBIDDEN, name):
        cause = "Windows keeps it for a device, or drops its last dot"
    else:
        return
    raise InputError(f"cannot use the name {name!r}", cause=cause, hint="choose another --name")


def check_prefix(prefix: Path) -> None:
    if found := re.search(places.FORBIDDEN, str(prefix)):
        raise InputError(
            f"cannot install into {str(prefix)!r}",
            cause=f"a path with {found[0]!r} in it cannot be put in search paths and flags",
            hint="choose another place with --prefix or GPU_ENV_HOME",
        )


def link_of(name: str) -> Path:
    return Path(registry.names_folder(), name)


def same_place(first: str | Path, second: str | Path) -> bool:
    """On a cluster, /home/ada and /gpfs/home/ada are often one folder."""
    first, second = Path(first), Path(second)
    real_first, real_second = (
        Path(os.path.realpath(path.parent), path.name) for path in (first, second)
    )
    return real_first == real_second


def free_name(wanted: str, prefix: Path) -> str:
    """`wanted`, or `wanted-2` and so on where an environment elsewhere has that name."""
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    names = itertools.chain([wanted], numbered)
    return next(name for name in names if same_place(registry.reachable(name) or prefix, prefix))


def installed_at(name: str) -> int | None:
    return next(
        (t for t, link, _ in registry.links_in(registry.names_folder()) if link == name), None
    )


def register(name: str, prefix: Path, at: int | None = None) -> None:
    """Make `name` the one name of `prefix`, and by default the last installed."""
    link, now = link_of(name), at or time.time_ns()
    if link != prefix:
        _point(link, prefix, now)
    elif filing.is_own(link.lstat()):
        filing.set_link_time(link, now)
    else:
        _point(link, link.readlink(), now)  # Only its owner may set a link's time.
    unregister(prefix, but=name)


def reserve(name: str, prefix: Path) -> None:
    """Name a prefix that has no name as the oldest, so that a failed install is no default."""
    if not _has_name(prefix):
        _point(link_of(name), prefix, 0)


def _point(link: Path, prefix: Path, installed_at: int) -> None:
    make_folders(link.parent)
    if is_removed(link):  # `gc` reaches a hidden folder only through the name, so it needs another.
        hidden_folders(link)[0].rename(hidden_folders(link_of(link.readlink().name))[0])
    if _is_folder(link):
        raise InputError(
            f"cannot give {prefix} the name {link.name}",
            cause=f"{link} still holds the files of an environment that is gone",
            hint=lead("choose another --name, or end the programs that use them and", ours("gc")),
        )
    staged = link.with_name(".new-name")
    delete(staged)
    filing.make_link(staged, prefix)
    filing.set_link_time(staged, installed_at)
    move(staged, link)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _has_name(prefix: Path) -> bool:
    return any(same_place(path, prefix) for path in registry.registered().values())


def unregister(prefix: Path, *, but: str | None = None) -> None:
    for name, path in registry.registered().items():
        if same_place(path, prefix) and name != but and not _is_folder(link_of(name)):
            delete(link_of(name))


def prefixes_in_home() -> set[Path]:
    """Those that have a hidden folder, with or without an environment."""
    folder = Path(registry.names_folder())
    beside = (path.name[1 : -len(HIDDEN_SUFFIX)] for path in folder.glob(f".*{HIDDEN_SUFFIX}"))
    return {*map(link_of, beside), *filter(_is_folder, folder.glob("[!.]*"))}


def removed_link(prefix: Path) -> Path:
    """Leads `gc` to a custom prefix that has lost its name, and whose files wait for jobs."""
    return link_of(f".removed-{hashlib.sha256(os.fsencode(prefix)).hexdigest()[:16]}")


def remember_removed(prefix: Path) -> None:
    _point(removed_link(prefix), prefix, 0)


def removed_prefixes() -> list[Path]:
    return [
        Path(places.read_link(link))
        for link in Path(registry.names_folder()).glob(".removed-" + "[0-9a-f]" * 16)
    ]


@contextmanager
def forgetting_if_absent(prefix: Path) -> Iterator[None]:
    """Take back a name given inside the block, if that left nothing at `prefix`."""
    had_name = _has_name(prefix)
    try:
        yield
    finally:
        if not had_name and not any(map(os.path.isdir, hidden_folders(prefix))):
            unregister(prefix)


@contextmanager
def taking_lost_name(prefix: Path) -> Iterator[None]:
    """Free a place in the home that links to an unreachable prefix. A failure gives it back."""
    lost = Path(registry.registered().get(prefix.name, prefix))
    if prefix != link_of(prefix.name) or lost == prefix or registry.reachable(prefix.name):
        yield
        return
    installed_at = prefix.lstat().st_mtime_ns
    delete(prefix)
    try:
        yield
    finally:
        if not os.path.lexists(prefix):
            _point(prefix, lost, installed_at)


@contextmanager
def keeping_order(prefix: Path) -> Iterator[None]:
    """A link's time says which environment is the default, and a repair must not change that."""
    installed_at = prefix.lstat().st_mtime_ns
    yield
    if prefix.is_symlink():
        filing.set_link_time(prefix, installed_at)


def env_option(environment: Environment) -> tuple[str, str]:
    """The words that name it in one of our commands."""
    named = registry.registered().get(environment.name) == str(environment.prefix)
    return "--env", environment.name if named else str(environment.prefix)
