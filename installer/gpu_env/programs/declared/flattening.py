"""From a project to all that it requires, through its own extras and its local dependencies."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from packaging.markers import Marker

from gpu_env.model.errors import InputError
from gpu_env.model.project import Direct
from gpu_env.model.wording import is_url, listed
from gpu_env.programs.declared import conditions, entries
from gpu_env.programs.declared.draft import MAX_ENTRIES, Draft
from gpu_env.programs.declared.entries import Entry
from gpu_env.programs.declared.extras import choose_extras, reached
from gpu_env.programs.declared.local import LocalProject
from gpu_env.programs.declared.poetry import is_poetrys, read_poetry
from gpu_env.programs.declared.pyproject import pyproject_in, read_standard
from gpu_env.programs.declared.uv_tables import Pyproject, Workspace, root_of

_MAX_DEPTH = 100
_Part = tuple[Path, str]
"""A project's file, and one of its extras or "" for its main dependencies."""


class Flattener:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._workspaces: dict[Path, Workspace] = {}
        self._dependencies: dict[str, tuple[LocalProject, bool] | None] = {}
        self._done: set[tuple[_Part, Marker | None]] = set()

    def workspace_of(self, pyproject: Pyproject) -> Workspace:
        for workspace in self._workspaces.values():
            if pyproject.file in (workspace.root.file, *workspace.root.members):
                return workspace
        root = root_of(pyproject)
        return self._workspaces.setdefault(root.file, Workspace(root))

    def add_pyproject(self, pyproject: Pyproject, features: Collection[str] | None = None) -> None:
        """As `uv sync` or `poetry install` would, in its folder. pixi chooses by `features`."""
        workspace = self.workspace_of(pyproject)
        workspace.read_settings(self._draft)
        members = [] if pyproject.document.has("project") else pyproject.members
        for member in [pyproject, *map(Pyproject.read, members)]:
            project = self._read(member, is_root=True)
            if features is None:
                extras = self.add_root(project)
            else:
                extras = [extra for extra in project.extras if extra in features]
                self._add_project(replace(project, groups={}), extras)
            _refuse_conflicts(member, reached(project, extras))

    def add_root(self, project: LocalProject) -> list[str]:
        extras = choose_extras(project, self._draft)
        self._add_project(project, extras)
        return extras

    def add_entries(self, found: Iterable[Entry]) -> None:
        for entry in found:
            self._add(entry, None, ())

    def _add_project(self, project: LocalProject, extras: Collection[str]) -> None:
        if project.is_package or not project.is_stated:
            own = Direct(str(project.file.parent), project.name or None, file=project.file)
            self._add_itself(replace(own, editable=True, extras=tuple(extras)), project)
        active = reached(project, extras)
        for extra in ("", *extras):
            self._add_part(project, extra, active, None, ())
        for name, found in project.groups.items():
            self._draft.parts.add((project.name, "group", name))
            self._add_all(project, entries.applying(found, active), active, None, ())

    def _add_itself(self, direct: Direct, project: LocalProject) -> None:
        name = direct.name or project.name or None
        if project.is_stated:
            direct = replace(direct, extras=(), flattened=True)
        else:
            self._draft.notes.append(
                f"the dependencies of {project.file} are dynamic: only building it will tell them"
            )
        for place, other in enumerate(self._draft.entries):
            if isinstance(other, Direct) and other.flattened and other.location == direct.location:
                limits = [other.marker, direct.marker]
                marker = conditions.either({m: None for m in limits if m}) if all(limits) else None
                editable = other.editable or direct.editable
                self._draft.entries[place] = replace(other, marker=marker, editable=editable)
                return
        self._draft.add(replace(direct, name=name))

    def _add_part(
        self,
        project: LocalProject,
        extra: str,
        active: frozenset[str],
        marker: Marker | None,
        above: tuple[_Part, ...],
    ) -> None:
        part = (project.file, extra)
        if part in above or not self._done.isdisjoint([(part, marker), (part, None)]):
            return
        if len(above) > _MAX_DEPTH or len(self._done) > MAX_ENTRIES:
            raise self._draft.too_many(f"{_MAX_DEPTH} projects or extras inside each other")
        self._done.add((part, marker))
        self._draft.parts.add((project.name, "extra" if extra else "project", extra))
        if extra and extra not in project.extras and project.is_stated:
            self._draft.notes.append(f"{project.file} has no extra {extra}, which is asked of it")
        found = project.extras.get(extra, ()) if extra else project.dependencies
        self._add_all(project, entries.applying(found, active), active, marker, (*above, part))

    def _add_all(
        self,
        project: LocalProject,
        found: Iterable[Entry],
        active: frozenset[str],
        marker: Marker | None,
        above: tuple[_Part, ...],
    ) -> None:
        for entry in found:
            if project.name and entries.name_of(entry) == project.name:
                inner = conditions.both(marker, entries.condition_of(entry))
                for extra in entries.extras_of(entry):
                    self._add_part(project, extra, active, inner, above)
            else:
                self._add(entry, marker, above)

    def _add(self, entry: Entry, outer: Marker | None, above: tuple[_Part, ...]) -> None:
        marker = conditions.both(outer, entries.condition_of(entry))
        entry = entries.with_marker(entry, marker)
        if not isinstance(entry, Direct) or not (local := self._dependency(entry)):
            self._draft.add(entry)
            return
        project, is_package = local
        if self._draft.packaged.get(entry.location, is_package):
            self._add_itself(entry, project)
        extras = entries.extras_of(entry)
        for extra in ("", *extras):
            self._add_part(project, extra, reached(project, extras), marker, above)

    def _dependency(self, direct: Direct) -> tuple[LocalProject, bool] | None:
        """The project in its folder, and whether that is installed itself."""
        location = direct.location
        if is_url(location) or os.path.isfile(location):
            return None
        if location not in self._dependencies:
            self._dependencies[location] = None
            pyproject = pyproject_in(location)
            if pyproject and (pyproject.document.has("project") or is_poetrys(pyproject)):
                is_package = entries.flag_in(pyproject.tool("uv"), "package", default=True)
                self._dependencies[location] = self._read(pyproject, is_root=False), is_package
            else:
                self._draft.notes.append(_unseen(direct))
        return self._dependencies[location]

    def _read(self, pyproject: Pyproject, *, is_root: bool) -> LocalProject:
        self._draft.add_file(pyproject.file)
        if is_poetrys(pyproject):
            return read_poetry(pyproject, self._draft, is_root=is_root)
        project = read_standard(pyproject, self.workspace_of(pyproject), self._draft)
        return project if is_root else replace(project, groups={})


def _unseen(direct: Direct) -> str:
    place = direct.location
    if direct.written or "@" in place:
        place = entries.quoted(direct.written or place)
    if any(os.path.isfile(f"{direct.location}/{name}") for name in ("setup.py", "pyproject.toml")):
        return f"only building {place} will tell its dependencies"
    if os.path.isdir(direct.location):
        return f"{direct.file} requires {place}, which holds no project; is it a git submodule?"
    return f"{direct.file} requires {place}, which is not there"


def _refuse_conflicts(pyproject: Pyproject, extras: Collection[str]) -> None:
    uv = pyproject.tool("uv")
    for rivals in uv.get("conflicts", list) if uv.has("conflicts") else ():
        rows = [row for row in rivals if isinstance(row, dict)] if isinstance(rivals, list) else []
        named = [str(row.get("extra")) for row in rows if "package" not in row]
        if len(taken := [name for name in named if name in extras]) > 1:
            raise InputError(
                f"cannot take the extras {listed(taken)} together",
                cause=f"{pyproject.file} says that they conflict",
                hint="name one of them with --extra",
            )
