"""Holding the locks on a prefix, and supplying it with wheels from the right store."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpu_env.model.errors import GpuEnvError
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.prefix import registry, sites
from gpu_env.prefix.generations import ManagedPrefix, hidden_folders
from gpu_env.store import space
from gpu_env.store.entries import Entry, Store
from gpu_env.store.pins import check_pin
from gpu_env.system.disk import can_link_between
from gpu_env.system.files import make_folders, remove_if_empty
from gpu_env.system.locking import locked
from gpu_env.system.native import filing

_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EDQUOT, errno.ENOSPC, errno.ENOTDIR)


@dataclass(frozen=True)
class Home:
    store: Store
    obstacle: str | None = None
    """Why we may not change the home."""

    @property
    def writable(self) -> bool:
        return self.obstacle is None


@contextmanager
def hold_home(reporter: Reporter, *, sweep: bool = True) -> Iterator[Home]:
    """Take the home's lock, which comes before any prefix's. A read-only home has none."""
    store = Store(Path(registry.home()))
    obstacle: str | None
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(store.lock, reporter))
        except OSError as error:
            if error.errno not in _UNWRITABLE:
                raise
            obstacle = f"{error.strerror}: {error.filename or store.lock}"
        else:
            obstacle = None if os.access(store.root, os.W_OK) else f"{store.root} is read-only"
            if sweep:
                store.sweep()
        yield Home(store, obstacle)


@contextmanager
def hold_prefix(prefix: Path, reporter: Reporter) -> Iterator[ManagedPrefix]:
    """Take a prefix's own lock, since people with different homes can share it."""
    if site := sites.holds(str(prefix)):
        raise sites.refusal(str(prefix), site)
    with ExitStack() as stack:
        try:
            managed = ManagedPrefix.at(prefix)
            stack.callback(_tidy, managed)
            stack.enter_context(locked(managed.lock, reporter))
            managed.sweep()
            managed.store.sweep()
        except OSError as error:
            raise GpuEnvError(
                f"cannot write to {prefix}",
                cause=f"{error.strerror}: {error.filename}",
                hint="choose a place that you may write to, with --prefix or GPU_ENV_HOME",
            ) from error
        try:
            yield managed
        finally:
            managed.vacate()


def _tidy(managed: ManagedPrefix) -> None:
    """With no links, the lock lay in a folder that stands for a name, and could not go earlier."""
    if not filing.HAS_LINKS:
        remove_if_empty(managed.hidden)
        if managed.prefix.parent == Path(registry.names_folder()):
            remove_if_empty(managed.prefix)


def supply(
    home: Home,
    managed: ManagedPrefix,
    wheels: Sequence[Wheel],
    sources: Sources,
    reporter: Reporter,
    *,
    deep: bool = False,
    is_optional: Callable[[Wheel], bool] = lambda _: False,
) -> tuple[dict[str, Entry], int]:
    """An undamaged entry for each wheel, by payload digest, and the bytes downloaded for them.

    Where no store has a wheel, it is left out if it `is_optional`.
    """
    shares_disk = home.writable and home.store.root.stat().st_dev == managed.hidden.stat().st_dev
    store, other = (home.store, managed.store) if shares_disk else (managed.store, home.store)
    make_folders(store.root)
    links = can_link_between(store.root, managed.hidden)
    entries, missing, copies = {}, [], 0
    for wheel in {wheel.payload: wheel for wheel in wheels}.values():
        near = store.get(wheel, deep=deep)
        if entry := near or other.get(wheel, deep=deep):
            entries[wheel.payload] = entry
            store.drop_spools([wheel])
            # Linux refuses a hard link to another user's read-only file.
            if not (links and near and filing.is_own(entry.folder.stat())):
                copies += space.room_to_share(entry, managed.hidden)
            continue
        check_pin(wheel)
        # What was wired from a false entry is false too, though it matches its own record.
        if store.contradicts(wheel) or other.contradicts(wheel) or not is_optional(wheel):
            store.make_way(wheel)
            missing.append(wheel)
        if not links:
            copies += space.room_for(wheel)
    if not missing:
        space.require(managed.hidden, copies)
        return entries, 0

    from gpu_env.store.obtain import obtain  # A warm install never pays for importing the network.

    offered = site_stores(reporter) if sources.reuse else []
    new, downloaded = obtain(store, missing, offered, sources, reporter, copies=copies)
    return entries | new, downloaded


def site_stores(reporter: Reporter) -> list[Store]:
    """An environment on another file system than its home has a store of its own."""
    folders: list[Path] = []
    for site in sites.usable(reporter):
        hidden = (hidden_folders(Path(prefix)) for prefix in site.environments.values())
        folders += [Path(site.home), *(folder for pair in hidden for folder in pair)]
    return [store for store in map(Store, folders) if os.path.isdir(store.root)]
