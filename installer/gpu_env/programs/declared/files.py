"""The one reader of a project's files. It uses no network, and runs nothing."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from gpu_env.model.errors import InputError
from gpu_env.model.project import Project
from gpu_env.model.table import Table
from gpu_env.model.wording import listed
from gpu_env.programs.declared import entries, flat_locks, folders, pins, unread, uv_lock
from gpu_env.programs.declared.conda import read_environment
from gpu_env.programs.declared.draft import Draft
from gpu_env.programs.declared.flattening import Flattener
from gpu_env.programs.declared.folders import project_files
from gpu_env.programs.declared.pixi import is_pixis, read_pixi
from gpu_env.programs.declared.pyproject import pyproject_in
from gpu_env.programs.declared.requirements_file import RequirementsReader
from gpu_env.programs.declared.uv_tables import Pyproject
from gpu_env.system.files import read_text
from gpu_env.system.projects import LISTS, LOCKS

_TOML = (".toml", "uv.lock", "poetry.lock")
_YAML = (".yml", ".yaml")
_PYTHON_PIN = re.compile(r"(?:c?python[-@]?)?(3\.\d{1,2}(?:\.\d{1,3})?)")


def is_requirements_file(path: str) -> bool:
    """By its name. Also a form that `read_project` refuses in words of its own, unless a script."""
    name = os.path.basename(path).lower()
    if name.endswith((".py", ".sh", ".bash")):
        return name == "setup.py"
    return name.endswith((".txt", ".in", ".lock", *_TOML, *_YAML)) or bool(
        unread.refusal(Path(path))
    )


def read_project(paths: Sequence[Path], *, extras: Sequence[str] = ()) -> Project:
    """Each path is a file or a project's folder. Of markers, only those on extras are settled."""
    draft = Draft(asked=tuple(dict.fromkeys(map(canonicalize_name, extras))))
    files: dict[Path, Path | None] = {}
    for given in paths:
        path = given if str(given) == "-" else Path(os.path.abspath(given))
        if os.path.isdir(path):
            files |= dict.fromkeys(_standing_for(path), path)
        else:
            files.setdefault(path, None)
    for file in files:
        draft.add_file(file)
    reader = _Reader(draft, list(files))
    for file, folder in files.items():
        reader.read(file, folder)
        _read_python_pin(file.parent, draft)
    for folder in dict.fromkeys(filter(None, files.values())):
        _note_others(folder, draft)
    if unknown := [extra for extra in draft.asked if extra not in draft.offered]:
        offered = listed(sorted(set(draft.offered)))
        raise InputError(
            f"there is no extra {listed(map(entries.quoted, unknown), 'or')}",
            cause=f"the project has {f'the extras {offered}' if offered else 'no extras'}",
            hint="name one of those with --extra" if offered else "leave out --extra",
        )
    return draft.project()


def _standing_for(folder: Path) -> list[Path]:
    if chosen := project_files(folder):
        return chosen
    raise folders.nothing_in(folder)


def _note_others(folder: Path, draft: Draft) -> None:
    others = [f.name for f in folders.among(folder, (*LOCKS, *LISTS)) if f not in draft.files]
    if others:
        draft.notes.append(f"not read in {folder}: {listed(others)}; -r names a file to read")


class _Reader:
    def __init__(self, draft: Draft, named: Sequence[Path]) -> None:
        self._draft, self._named = draft, named
        self._flattener = Flattener(draft)
        self._done: set[Path] = set()

    def read(self, file: Path, folder: Path | None) -> None:
        draft, name = self._draft, file.name.lower()
        if file in self._done:
            return
        if refusal := unread.refusal(file):
            raise refusal
        if name.endswith(_YAML):
            self._flattener.add_entries(read_environment(file, draft))
        elif not name.endswith(_TOML):
            reader = RequirementsReader(draft, folder)
            reader.read_file(file)
            self._flattener.add_entries(reader.entries)
        elif _is_lock(document := entries.read_document(file)):
            self._read_named_lock(file, document)
        elif is_pixis(document):
            self._flattener.add_entries(read_pixi(document, file, draft)[0])
        else:
            self._read_named_pyproject(Pyproject(file, document))

    def _read_named_pyproject(self, pyproject: Pyproject) -> None:
        if not folders.describes_a_project(pyproject):
            raise InputError(
                f"cannot tell what {pyproject.file} requires",
                cause="it has no [project] table, and none of Poetry's or pixi's",
                hint="name the project's folder, or a file of requirements with -r FILE",
            )
        self._read_pyproject(pyproject)
        home = self._flattener.workspace_of(pyproject).root.folder
        _read_python_pin(pyproject.folder, self._draft)
        _read_python_pin(home, self._draft)
        locks = folders.among(home, LOCKS)
        for lock in [lock for lock in locks if lock in self._named] or locks[:1]:
            if lock not in self._done:
                self._read_lock(lock, entries.read_document(lock), is_alone=False)

    def _read_pyproject(self, pyproject: Pyproject) -> None:
        self._done.add(pyproject.file)
        pixi = pyproject.tool("pixi")
        if is_pixis(pixi) and not folders.among(pyproject.folder, LOCKS):
            found, features = read_pixi(pixi, pyproject.file, self._draft)
            self._flattener.add_pyproject(pyproject, features)
            self._flattener.add_entries(found)
            return
        if is_pixis(pixi):
            self._draft.notes.append(
                f"[tool.pixi] of {pyproject.file} yields to the lock beside it"
            )
        self._flattener.add_pyproject(pyproject)

    def _read_named_lock(self, file: Path, document: Table) -> None:
        is_ours = file.name.startswith("pylock.gpu")
        pyproject = None if is_ours else pyproject_in(file.parent)
        if pyproject and not folders.describes_a_project(pyproject):
            pyproject = None
        if pyproject and pyproject.file not in self._done:
            self._read_pyproject(pyproject)
        self._read_lock(file, document, is_alone=pyproject is None)

    def _read_lock(self, file: Path, document: Table, *, is_alone: bool) -> None:
        draft, read_pins = self._draft, uv_lock.read_pins
        self._done.add(file)
        draft.add_file(file)
        if document.has("lock-version") or document.has("packages"):
            read_pins = flat_locks.pylock_pins
        elif document.has("metadata") or file.name.lower().endswith("poetry.lock"):
            read_pins = flat_locks.poetry_pins
        if is_alone:
            draft.python &= entries.versions_in(document, "requires-python")
            if read_pins is uv_lock.read_pins and (
                root := uv_lock.read_root(document, file, draft)
            ):
                self._flattener.add_root(root)
                is_alone = False
            elif isinstance(extras := document.data.get("extras"), list | dict):
                draft.offered += [canonicalize_name(str(extra)) for extra in extras]
                draft.extras += [extra for extra in draft.asked if extra in draft.offered]
        found = list(read_pins(document, file, draft))
        for pin in found if is_alone else ():
            draft.add(pins.as_entry(pin, file))
        pins.apply(found, file, draft)


def _is_lock(document: Table) -> bool:
    has_rows = any(isinstance(document.data.get(key), list) for key in ("package", "packages"))
    return has_rows or document.has("lock-version") or document.has("version")


def _read_python_pin(folder: Path, draft: Draft) -> None:
    file = folder / ".python-version"
    if draft.python_pin or not os.path.isfile(file):
        return
    draft.add_file(file)
    lines = map(str.strip, read_text(file, what="Python version file", limit=10_000).split("\n"))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    if found := _PYTHON_PIN.fullmatch(first):
        draft.python_pin = found[1]
    elif first:
        draft.notes.append(f"{file} names {entries.quoted(first)}, which is no version of Python 3")
