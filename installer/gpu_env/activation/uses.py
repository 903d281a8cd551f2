"""What uses an environment: venvs, projects, modules, and jobs on this node."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from gpu_env.activation.link import linked_prefixes
from gpu_env.activation.modules.modulefiles import LUA, TCL
from gpu_env.activation.modules.published import published
from gpu_env.model.errors import InputError
from gpu_env.model.prefix_paths import HIDDEN_SUFFIX
from gpu_env.model.steps import Steps, run
from gpu_env.model.table import NewerFormat
from gpu_env.prefix import registry, running, sites, use_records
from gpu_env.prefix.generations import ManagedPrefix, real_prefix
from gpu_env.prefix.jobs import Jobs
from gpu_env.prefix.project_environment import find_pointer, pointers
from gpu_env.prefix.use_records import MODULES, PROJECT, VENV, UseRecord
from gpu_env.system import venvs
from gpu_env.system.machine import node_name
from gpu_env.system.native import mounts, neighbours
from gpu_env.system.patience import answers_within
from gpu_env.system.projects import LOCK, nearest_with

JOB, UNKNOWN = "job", "unknown"
_TITLES = {
    VENV: "the venv",
    PROJECT: "the project",
    MODULES: "the modules in",
    JOB: "a running program,",
    UNKNOWN: "what a newer gpu-env recorded in",
}
_SECONDS, _SECONDS_NEARBY = 10, 3
_MOST_SIBLINGS = 500


@dataclass(frozen=True)
class Use:
    kind: str
    path: str
    """For a job, its program and process."""
    remedy: Steps = ()
    """What ends it."""
    doubt: str | None = None
    """Why it could not be checked."""

    def __str__(self) -> str:
        return f"{_TITLES[self.kind]} {self.path}" + (f" ({self.doubt})" if self.doubt else "")


def uses_of(prefixes: Sequence[Path], *, with_jobs: bool = True) -> dict[Path, list[Use]]:
    real = {prefix: real_prefix(str(prefix)) for prefix in prefixes}
    found: dict[str, dict[tuple[str, str], Use]] = {prefix: {} for prefix in real.values()}
    records = _recorded(use_records.home_folder())[0]
    for prefix in found:
        for folder in use_records.folders_of(prefix):
            beside, newer = _recorded(folder)
            records += beside
            found[prefix] |= {(UNKNOWN, file): Use(UNKNOWN, file) for file in newer}
    records = list(dict.fromkeys([*records, *_unrecorded()]))
    for prefix, use in (pair for pairs in _check_all(records) for pair in pairs):
        if prefix in found:
            found[prefix].setdefault((use.kind, use.path), use)
    for prefix, job in _jobs(real) if with_jobs else ():
        found[prefix][JOB, job] = Use(JOB, job)
    return {prefix: list(found[real[prefix]].values()) for prefix in prefixes}


def forget_ended(folders: Iterable[Path]) -> None:
    """Delete the records of what no longer uses any environment."""
    records = {}
    for file in (file for folder in folders for file in use_records.files_in(folder)):
        with suppress(NewerFormat):
            if record := use_records.read(file):
                records[file] = record
    for file, uses in zip(records, _check_all(list(records.values())), strict=True):
        if not uses:
            with suppress(OSError):
                file.unlink()


def _recorded(folder: Path) -> tuple[list[UseRecord], list[str]]:
    """The records, and the files that are too new to read."""
    records, newer = [], []
    for file in use_records.files_in(folder):
        try:
            if record := use_records.read(file):
                records.append(record)
        except NewerFormat:
            newer.append(str(file))
    return records, newer


def _unrecorded() -> Iterator[UseRecord]:
    """Likely places of what was copied or moved, or made with a read-only home or no record."""
    home = registry.home()
    for project, prefix in pointers(home).items():
        yield UseRecord(PROJECT, project, home, (real_prefix(prefix),))
        yield UseRecord(VENV, f"{project}/.venv", home)
    folders = filter(None, (nearest_with(".venv", LOCK), "."))
    nearby = answers_within(_SECONDS_NEARBY, [partial(venvs.venv_in, folder) for folder in folders])
    for venv in filter(None, [*venvs.active_venvs(os.environ), *nearby]):
        yield UseRecord(VENV, venv, home)
    for folder in map(Path, os.environ.get("MODULEPATH", "").split(":")):
        if folder.name in (LUA, TCL):
            yield UseRecord(MODULES, str(folder.parent), home)


def _check_all(records: Sequence[UseRecord]) -> list[list[tuple[str, Use]]]:
    """For each record, every prefix that is used with its use. A file system may hang."""
    answers = answers_within(_SECONDS, [partial(_check, record) for record in records])
    return [
        _in_doubt(record, "it gives no answer") if answer is None else answer
        for record, answer in zip(records, answers, strict=True)
    ]


def _check(record: UseRecord) -> list[tuple[str, Use]]:
    try:
        os.stat(record.path)
        uses = _read(record)
        is_as_recorded = any(prefix in record.prefixes for prefix, _ in uses)
        return uses if is_as_recorded else uses + _renamed(record)
    except (FileNotFoundError, NotADirectoryError):
        if record.node not in (None, node_name()):
            return _in_doubt(record, f"it is on {record.node}")
        if record.mount and not mounts.is_mounted(record.mount):
            return _in_doubt(record, f"{record.mount} is not mounted")
        return _renamed(record)
    except OSError as error:
        return _in_doubt(record, f"it cannot be read: {error.strerror}")


def _read(record: UseRecord) -> list[tuple[str, Use]]:
    path = os.path.realpath(record.path)
    if record.kind == MODULES:
        used = {prefix for module in published(Path(path)) for prefix in module.prefixes}
    elif record.kind == VENV:
        used = linked_prefixes(Path(path))
    else:
        os.stat(f"{path}/{LOCK}")
        os.listdir(f"{record.home}/projects")
        _, pointer = find_pointer(record.home, record.path)
        used = {pointer[1]} if pointer else set()
    uses = []
    for prefix in map(real_prefix, used):
        words = ["gpu-env", "unlink", path]
        if record.kind == MODULES:
            words = ["gpu-env", "module", "--dir", path, "--without", prefix]
        elif record.kind == PROJECT and record.home != registry.home():
            words = ["env", f"GPU_ENV_HOME={record.home}", *words]
        uses.append((prefix, Use(record.kind, path, run(*words))))
    return uses


def _in_doubt(record: UseRecord, doubt: str) -> list[tuple[str, Use]]:
    return [(prefix, Use(record.kind, record.path, doubt=doubt)) for prefix in record.prefixes]


def _renamed(record: UseRecord) -> list[tuple[str, Use]]:
    """A venv or a module works on after it, or a folder above it, gets another name."""
    path, uses = Path(record.path), []
    if record.kind == PROJECT or not record.prefixes:
        return []
    # A new folder may have taken the old name, as a project's or as the venv's.
    lost = next(filter(os.path.isdir, path.parents), path.parent)
    for parent in dict.fromkeys([lost, *path.parents[:2]]):
        rest = path.relative_to(parent).parts[1:]
        with suppress(OSError), os.scandir(parent) as siblings:
            for sibling in islice(siblings, _MOST_SIBLINGS):
                with suppress(OSError):
                    if sibling.is_dir(follow_symlinks=False):
                        uses += _read(replace(record, path=os.path.join(sibling, *rest)))
    return [(prefix, use) for prefix, use in uses if prefix in record.prefixes]


def _jobs(given: Mapping[Path, str]) -> Iterator[tuple[str, str]]:
    """`given` has each prefix with its real path."""
    prefixes = list(dict.fromkeys(given.values()))
    hidden = {prefix: list(map(str, use_records.folders_of(prefix))) for prefix in prefixes}
    real, site_of, seen = cache(real_prefix), cache(sites.holds), set()
    answering = {None, *(site_of(str(prefix)) for prefix in given)}
    for process in neighbours.neighbours() if prefixes else ():
        files, entered = set(process.mapped), set()
        if not running.is_bystander(process):
            files |= process.opened
            entered = running.entered_prefixes(process)
            if venv := running.venv_of(process):
                with suppress(OSError):
                    entered |= linked_prefixes(Path(venv))
        # A site may hang, so it is left alone unless one of the given prefixes is there.
        entered = {prefix for prefix in entered if site_of(prefix) in answering}
        ours = [file for file in files if HIDDEN_SUFFIX + os.sep in file]
        for prefix in prefixes:
            if prefix in map(real, entered) or running.any_inside(ours, hidden[prefix]):
                seen.add(prefix)
                yield prefix, f"{process.name} (process {process.id})"
    for prefix in prefixes:
        with suppress(InputError, OSError):
            if prefix not in seen and Jobs(ManagedPrefix.at(Path(prefix))).has_unseen_user():
                yield prefix, "which is another user's"
