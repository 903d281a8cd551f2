"""Freeing what no environment uses."""

from dataclasses import dataclass
from pathlib import Path

from gpu_env.activation.uses import forget_ended
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.reporter import Reporter
from gpu_env.packages.large_wheels import WheelCache
from gpu_env.prefix import names, record, registry, use_records
from gpu_env.prefix.foreign import foreign_file
from gpu_env.prefix.generations import ManagedPrefix, has_hidden_folder, hidden_folders
from gpu_env.prefix.jobs import Jobs
from gpu_env.prefix.keeping import GRACE_DAYS, reason_to_keep
from gpu_env.prefix.workspace import hold_home, hold_prefix
from gpu_env.system.files import disk_use, file_sizes, remove_if_empty
from gpu_env.system.locking import locked_if_free
from gpu_env.system.native import mounts


@dataclass(frozen=True)
class Collected:
    generations: int
    wheels: int
    freed_bytes: int
    kept_bytes: int
    """Of old files that had to stay, and that no environment shares."""


def collect_garbage(reporter: Reporter, grace_days: int = GRACE_DAYS) -> Collected:
    """Environments own their files, so no loss from the store can break one."""
    with hold_home(reporter, sweep=False) as home:
        prefixes = names.prefixes_in_home()
        prefixes.update(map(Path, registry.registered().values()), names.removed_prefixes())
        prefixes = set(filter(has_hidden_folder, prefixes))
        packages = Path(registry.packages_folder())
        folders = [
            home.store.root,
            packages,
            *(hidden for prefix in prefixes for hidden in hidden_folders(prefix)),
        ]
        before = file_sizes(folders, theirs_alone=True)

        generations = wheels = 0
        used: set[str] = set()
        live: list[Path] = []
        kept: list[Path] = []
        for prefix in sorted(prefixes):
            own = None
            try:
                own = _payloads(ManagedPrefix.at(prefix))
                with hold_prefix(prefix, reporter) as managed:
                    own = _payloads(managed)  # Someone with another home may have changed it.
                    generations += _collect_generations(managed, grace_days, reporter)
                    live += _reached(managed)
                    kept += _old(managed)
                    forget_ended([managed.hidden])
                    wheels += managed.store.collect(own, reporter)
                    if home.writable and not managed.generations():
                        names.unregister(prefix)
                        names.removed_link(prefix).unlink(missing_ok=True)
                remove_if_empty(managed.hidden)
            except (GpuEnvError, OSError) as error:
                cause = error.cause if isinstance(error, GpuEnvError) else str(error)
                also = ", and kept every wheel that it may need" if own is None else ""
                reporter.warn(f"left {prefix} alone{also}: {cause}")
            used |= home.store.payloads() if own is None else own
        if home.writable:
            wheels += home.store.collect(used, reporter)
            forget_ended([use_records.home_folder()])
            wheels += _collect_packages(packages, reporter)
        else:
            reporter.warn(f"left the store alone, since gc needs its lock: {home.obstacle}")
        kept_bytes = disk_use([*live, *kept]) - disk_use(live) if kept else 0
        # A network file system may still report the old number of links.
        freed = sum(before[file] for file in before.keys() - file_sizes(folders).keys())
        return Collected(generations, wheels, freed, kept_bytes)


def _collect_packages(folder: Path, reporter: Reporter) -> int:
    if not folder.is_dir():
        return 0
    cache = WheelCache(folder)
    with locked_if_free(cache.lock) as is_free:
        if not is_free:
            reporter.note(f"left {folder} alone, since a sync is using it")
        return cache.collect() if is_free else 0


def _reached(managed: ManagedPrefix) -> set[Path]:
    return set(filter(None, [managed.current(), *managed.reached_elsewhere()]))


def _payloads(managed: ManagedPrefix) -> set[str]:
    return {wheel.payload for path in _reached(managed) for wheel in record.load(path).plan.wheels}


def _collect_generations(managed: ManagedPrefix, grace_days: int, reporter: Reporter) -> int:
    count, jobs = 0, Jobs(managed)
    for generation in _old(managed):
        if reason := reason_to_keep(managed, generation, jobs, grace_days):
            if grace_days and mounts.is_on_network(managed.hidden):
                reason += "; `gpu-env gc --grace 0` skips the waiting period"
            reporter.note(f"kept {generation}: {reason}")
        elif not managed.is_given_up(generation) and (obstacle := foreign_file(generation)):
            reporter.warn(f"kept {generation}: gpu-env did not make {obstacle}; move or delete it")
        else:
            try:
                managed.delete(generation)
                count += 1
            except PermissionError as error:
                reporter.warn(f"kept {generation}: {error.strerror}")
    return count


def _old(managed: ManagedPrefix) -> list[Path]:
    return sorted(set(managed.generations()) - _reached(managed))
