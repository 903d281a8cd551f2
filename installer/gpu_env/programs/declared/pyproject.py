"""The standard tables of pyproject.toml, with uv's sources applied."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from gpu_env.model.table import Table
from gpu_env.programs.declared import entries
from gpu_env.programs.declared.draft import Draft
from gpu_env.programs.declared.entries import Entry
from gpu_env.programs.declared.local import LocalProject
from gpu_env.programs.declared.requirements_file import RequirementsReader
from gpu_env.programs.declared.uv_tables import Pyproject, Workspace

_DYNAMIC = ("dependencies", "optional-dependencies")


def read_standard(pyproject: Pyproject, workspace: Workspace, draft: Draft) -> LocalProject:
    def sourced(found: Sequence[Entry], **part: str) -> list[Entry]:
        return [b for entry in found for b in workspace.sourced(entry, pyproject, draft, **part)]

    uv = pyproject.tool("uv")
    dependencies, extras = stated(pyproject, draft)
    groups = {name: group_entries(pyproject, name) for name in _default_groups(pyproject)}
    if "dev" in groups:
        groups["dev"] += _listed(uv, "dev-dependencies", pyproject)
    draft.python &= entries.versions_in(pyproject.project, "requires-python")
    is_package = entries.flag_in(uv, "package", default=pyproject.document.has("build-system"))
    return LocalProject(
        pyproject.file,
        pyproject.name,
        sourced(dependencies),
        {name: sourced(found, extra=name) for name, found in extras.items()},
        {name: sourced(found, group=name) for name, found in groups.items()},
        is_package=is_package and pyproject.document.has("project"),
        is_stated=not needs_a_build(pyproject),
    )


def needs_a_build(pyproject: Pyproject) -> bool:
    """Whether only its build backend knows its dependencies."""
    from_files = pyproject.tool("setuptools").table("dynamic").has("dependencies")
    is_dynamic = "dependencies" in pyproject.project.texts("dynamic")
    return is_dynamic and not (from_files or pyproject.tool("poetry").has("dependencies"))


def stated(pyproject: Pyproject, draft: Draft) -> tuple[list[Entry], dict[str, list[Entry]]]:
    """Its dependencies and its extras, also those that setuptools takes from files."""

    def from_files(table: Table, key: str) -> list[Entry]:
        row, reader = table.table(key), RequirementsReader(draft, pyproject.folder)
        is_one = isinstance(row.data.get("file"), str)
        for name in [row.text("file")] if is_one else row.texts("file"):
            reader.read_file(Path(entries.located(name, pyproject.folder)))
        return reader.entries

    def from_list(table: Table, key: str) -> list[Entry]:
        return _listed(table, key, pyproject)

    def place(key: str) -> tuple[Table, Callable[[Table, str], list[Entry]]]:
        if key in pyproject.project.texts("dynamic") and not pyproject.project.has(key):
            return pyproject.tool("setuptools").table("dynamic"), from_files
        return pyproject.project, from_list

    (main, read_main), (optional, read_optional) = map(place, _DYNAMIC)
    extras = optional.table("optional-dependencies")
    return read_main(main, "dependencies"), {
        canonicalize_name(name): read_optional(extras, name) for name in extras.data
    }


def group_entries(pyproject: Pyproject, name: str) -> list[Entry]:
    """A group of [dependency-groups] with those that it includes. Empty if there is none."""
    groups = pyproject.document.table("dependency-groups")
    keys: dict[str, str] = {canonicalize_name(key): key for key in groups.data}
    found: list[Entry] = []
    wanted = [name] if name in keys else []
    for group in wanted:
        for item in groups.get(keys[group], list):
            if isinstance(item, str):
                found += _parsed(groups, keys[group], [item], pyproject)
                continue
            included = item.get("include-group") if isinstance(item, dict) else None
            if not isinstance(included, str) or canonicalize_name(included) not in keys:
                raise groups.error(keys[group], "includes something that is no group")
            if canonicalize_name(included) not in wanted:
                wanted.append(canonicalize_name(included))
    return found


def _default_groups(pyproject: Pyproject) -> list[str]:
    uv = pyproject.tool("uv")
    if uv.data.get("default-groups") == "all":
        names = ["dev", *pyproject.document.table("dependency-groups").data]
    else:
        names = list(uv.texts("default-groups")) if uv.has("default-groups") else ["dev"]
    return [canonicalize_name(name) for name in names]


def _listed(table: Table, key: str, pyproject: Pyproject) -> list[Entry]:
    return list(_parsed(table, key, table.texts(key), pyproject))


def _parsed(table: Table, key: str, texts: Sequence[str], owner: Pyproject) -> Iterator[Entry]:
    for text in texts:
        yield entries.entry_of(entries.requirement_in(table, key, text), owner.file, owner.folder)


def pyproject_in(folder: str | Path) -> Pyproject | None:
    file = Path(folder, "pyproject.toml")
    return Pyproject.read(file) if os.path.isfile(file) else None
