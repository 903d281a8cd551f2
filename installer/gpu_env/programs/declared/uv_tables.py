"""uv's tables: the workspace, indexes, sources and options."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from glob import glob
from pathlib import Path

from packaging.utils import canonicalize_name

from gpu_env.model.project import Declared, Direct, ProjectIndex
from gpu_env.model.table import Table
from gpu_env.programs.declared import entries
from gpu_env.programs.declared.draft import Draft
from gpu_env.programs.declared.entries import Entry, flag_in
from gpu_env.settings import trust
from gpu_env.system.projects import PYPROJECT

_OPTIONS = (
    "build-constraint-dependencies",
    "config-settings",
    "config-settings-package",
    "dependency-metadata",
    "exclude-dependencies",
    "exclude-newer",
    "exclude-newer-package",
    "extra-build-dependencies",
    "extra-build-variables",
    "index-strategy",
    "no-binary",
    "no-binary-package",
    "no-build",
    "no-build-isolation",
    "no-build-isolation-package",
    "no-build-package",
    "prerelease",
    "prerelease-package",
    "resolution",
)


@dataclass(frozen=True)
class Pyproject:
    file: Path
    document: Table

    @classmethod
    def read(cls, file: Path) -> "Pyproject":
        return cls(file, entries.read_document(file))

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def project(self) -> Table:
        return self.document.table("project")

    @property
    def name(self) -> str:
        name = self.project.optional_text("name") or self.tool("poetry").optional_text("name")
        return canonicalize_name(name or "")

    def tool(self, name: str) -> Table:
        return self.document.table("tool").table(name)

    @cached_property
    def members(self) -> list[Path]:
        """The pyproject.toml of each other member of its workspace."""
        workspace = self.tool("uv").table("workspace")
        excluded = set(self._folders(workspace.texts("exclude")))
        folders = (f for f in self._folders(workspace.texts("members")) if f not in excluded)
        files = dict.fromkeys(folder / PYPROJECT for folder in folders)
        return [file for file in files if file != self.file and os.path.isfile(file)]

    @cached_property
    def sources(self) -> dict[str, list[Table]]:
        table = self.tool("uv").table("sources")
        return {
            canonicalize_name(key): [table.table(key)]
            if isinstance(row, dict)
            else table.tables(key)
            for key, row in table.data.items()
        }

    def _folders(self, patterns: Sequence[str]) -> Iterator[Path]:
        for pattern in patterns:
            for match in sorted(glob(pattern, root_dir=self.folder, recursive=True)):
                yield Path(os.path.normpath(self.folder / match))


class Workspace:
    """A project that belongs to none is a workspace by itself."""

    def __init__(self, root: Pyproject) -> None:
        self.root = root
        beside = root.folder / "uv.toml"
        self.settings_file = beside if os.path.isfile(beside) else root.file
        is_apart = self.settings_file != root.file
        self.settings = entries.read_document(beside) if is_apart else root.tool("uv")

    @cached_property
    def folders(self) -> dict[str, Path]:
        every = [self.root, *map(Pyproject.read, self.root.members)]
        return {member.name: member.folder for member in every}

    def read_settings(self, draft: Draft) -> None:
        file, settings, uv = self.settings_file, self.settings, self.root.tool("uv")
        draft.add_file(self.root.file)
        draft.add_file(file)
        for index in _indexes(settings, file):
            draft.add_index(index)
        draft.no_index |= flag_in(settings, "no-index")
        for name in _OPTIONS:
            # uv takes these from pyproject.toml alone.
            table = (
                uv
                if name in ("build-constraint-dependencies", "exclude-dependencies")
                else settings
            )
            if table.has(name):
                draft.add_option(name, entries.option_in(table, name))
        for key, found in (("constraint", draft.constraints), ("override", draft.overrides)):
            key = f"{key}-dependencies"
            for item in uv.get(key, list) if uv.has(key) else ():
                if isinstance(item, str):
                    found.append(entries.requirement_in(uv, key, item))
                else:
                    draft.notes.append(f"a table among the {key} of {self.root.file} is not obeyed")

    def sourced(
        self, entry: Entry, owner: Pyproject, draft: Draft, *, extra: str = "", group: str = ""
    ) -> Iterator[Entry]:
        """One entry for each branch of its sources."""
        name, sources = entries.name_of(entry), []
        holder = owner if name in owner.sources else self.root
        rows = () if flag_in(self.settings, "no-sources") else holder.sources.get(name, ())
        for row in rows:
            limits = (("extra", extra), ("group", group))
            if all(
                canonicalize_name(row.optional_text(k) or value) == value for k, value in limits
            ):
                source = self._source(row, name, holder, draft)
                sources.append(entries.with_marker(source, entries.marker_in(row, "marker")))
        return entries.branches(entry, sources)

    def _source(self, row: Table, name: str, holder: Pyproject, draft: Draft) -> Entry:
        if location := entries.place_in(row, holder.folder):
            if row.has("package"):
                draft.packaged[location] = flag_in(row, "package")
            return Direct(location, name, editable=flag_in(row, "editable"), file=holder.file)
        if row.has("workspace"):
            workspace = self
            if isinstance(other := row.data["workspace"], str):
                folder = entries.located(other, holder.folder)
                workspace = Workspace(Pyproject.read(Path(folder, PYPROJECT)))
            if name not in workspace.folders:
                raise row.error("workspace", f"names {name}, which is no member of the workspace")
            editable = flag_in(row, "editable", default=True)
            return Direct(str(workspace.folders[name]), name, editable=editable, file=holder.file)
        known = [
            *_indexes(holder.tool("uv"), holder.file),
            *_indexes(self.root.tool("uv"), self.root.file),
            *_indexes(self.settings, self.settings_file),
        ]
        for index in known:
            if index.name == row.text("index"):
                if all(index.url != other.url for other in draft.indexes):
                    draft.add_index(replace(index, role="explicit"))
                return Declared(entries.requirement_in(row, "index", name), index=index.url)
        raise row.error(
            "index", f"is {entries.quoted(row.text('index'))}, which no index is called"
        )


def root_of(member: Pyproject) -> Pyproject:
    """That of its workspace. As in uv, only the nearest project above it can be one."""
    if not member.tool("uv").has("workspace"):
        for folder in member.folder.parents:
            if os.path.isfile(file := folder / PYPROJECT):
                if (
                    not trust.is_foreign(file)
                    and member.file in (root := Pyproject.read(file)).members
                ):
                    return root
                break
    return member


def _indexes(settings: Table, file: Path) -> Iterator[ProjectIndex]:
    folder = file.parent
    has_default = False
    for row in settings.tables("index"):
        url, name = entries.located(row.text("url"), folder), row.optional_text("name") or ""
        index = ProjectIndex(url, "first", file, name)
        if flag_in(row, "explicit"):
            index = replace(index, role="explicit")
        elif row.optional_text("format") == "flat":
            index = replace(index, role="links")
        elif flag_in(row, "default") and not has_default:
            index, has_default = replace(index, role="default"), True
        yield index
    for url in settings.texts("extra-index-url"):
        yield ProjectIndex(entries.located(url, folder), "first", file)
    if settings.has("index-url") and not has_default:
        yield ProjectIndex(entries.located(settings.text("index-url"), folder), "default", file)
    for url in settings.texts("find-links"):
        yield ProjectIndex(entries.located(url, folder), "links", file)
