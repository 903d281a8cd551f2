"""Poetry's tables. poetry-core reads its syntax for versions and markers."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from gpu_env.model.project import Declared, Direct, ProjectIndex
from gpu_env.model.table import Table
from gpu_env.programs.declared import conditions, entries
from gpu_env.programs.declared.draft import Draft
from gpu_env.programs.declared.entries import Entry, flag_in
from gpu_env.programs.declared.local import LocalProject
from gpu_env.programs.declared.pyproject import group_entries, stated
from gpu_env.programs.declared.uv_tables import Pyproject

_TABLES = ("dependencies", "dev-dependencies", "group", "source", "package-mode")
_MAX_CONSTRAINT = 200


def is_poetrys(pyproject: Pyproject) -> bool:
    has_moved = pyproject.project.has("dependencies") and (pyproject.folder / "uv.lock").is_file()
    return any(map(pyproject.tool("poetry").has, _TABLES)) and not has_moved


def read_poetry(pyproject: Pyproject, draft: Draft, *, is_root: bool) -> LocalProject:
    poetry = pyproject.tool("poetry")
    reader = _Reader(pyproject, draft, _read_sources(pyproject, draft, is_root))
    main = poetry.table("dependencies")
    draft.python &= entries.versions_in(pyproject.project, "requires-python")
    if main.has("python"):
        draft.python &= reader.versions(main, "python")

    required, optional = reader.table(main)
    own = [*required, *optional]
    dependencies, extras = stated(pyproject, draft)
    if pyproject.project.has("dependencies"):
        required = _enriched(dependencies, own)
    by_extra = {name: _enriched(found, own) for name, found in extras.items()}
    for name in () if extras else poetry.table("extras").data:
        names = set(map(canonicalize_name, poetry.table("extras").texts(name)))
        by_extra[canonicalize_name(name)] = [e for e in optional if entries.name_of(e) in names]
    return LocalProject(
        pyproject.file,
        pyproject.name,
        required,
        by_extra,
        _groups(pyproject, reader) if is_root else {},
        is_package=is_root and _is_package(pyproject, draft),
    )


class _Reader:
    def __init__(self, pyproject: Pyproject, draft: Draft, urls: Mapping[str, str]) -> None:
        self._pyproject, self._draft, self._urls = pyproject, draft, urls

    def table(self, table: Table) -> tuple[list[Entry], list[Entry]]:
        """Its required entries, and its optional ones."""
        required: list[Entry] = []
        optional: list[Entry] = []
        for name, value in table.data.items():
            if name.lower() == "python":
                continue
            if isinstance(value, str):
                rows = [
                    Table({"version": value}, table.title, table.hint, path=f"{table.path}{name}.")
                ]
            else:
                rows = table.tables(name) if isinstance(value, list) else [table.table(name)]
            for row in rows:
                (optional if flag_in(row, "optional") else required).append(self._entry(name, row))
        return required, optional

    def _entry(self, name: str, row: Table) -> Entry:
        file, extras, marker = self._pyproject.file, row.texts("extras"), _marker(row)
        if location := entries.place_in(row, file.parent):
            return Direct(location, name, extras, marker, flag_in(row, "develop"), file)
        requirement = entries.requirement_in(row, "extras", f"{name}[{','.join(extras)}]")
        requirement.specifier, requirement.marker = self.versions(row, "version"), marker
        if flag_in(row, "allow-prereleases"):
            self._draft.add_option("prerelease-package", {canonicalize_name(name): "allow"})
        source = (row.optional_text("source") or "pypi").lower()
        if source not in self._urls:
            raise row.error("source", f"is {entries.quoted(source)}, which no source is called")
        return Declared(requirement, file, self._urls[source])

    def versions(self, row: Table, key: str) -> SpecifierSet:
        from poetry.core.constraints.version import parse_constraint

        text = row.optional_text(key) or "*"
        try:
            return SpecifierSet(text)
        except InvalidSpecifier:
            pass
        try:
            ranges = parse_constraint(_short(text)).flatten()
        except ValueError:
            ranges = []
        if not ranges:
            raise row.error(key, f"holds {entries.quoted(text)}, which is not a range of versions")
        first, last = ranges[0], ranges[-1]
        if len(ranges) == 1 and not first.is_any():
            written = str(first)
            return SpecifierSet(f"=={written}" if written[0].isdigit() else written)
        parts = [f"{'>=' if first.include_min else '>'}{first.min}"] if first.min else []
        parts += [f"{'<=' if last.include_max else '<'}{last.max}"] if last.max else []
        for below, above in pairwise(ranges):
            if below.max == above.min:
                parts.append(f"!={below.max}")
            elif str(below.max) != f"{above.min}.dev0":
                self._draft.notes.append(
                    f"{self._pyproject.file} allows {text} for {(row.path + key)}; "
                    "the versions between those are allowed too"
                )
        return SpecifierSet(",".join(parts).replace(".dev0", ""))


def _short(text: str) -> str:
    if len(text) > _MAX_CONSTRAINT:
        raise ValueError("it is too long")
    return text


def _marker(row: Table) -> Marker | None:
    from poetry.core.constraints import generic, version
    from poetry.core.packages.utils.utils import create_nested_marker

    marker = entries.marker_in(row, "markers")
    for key, variable, parse in (
        ("python", "python_version", version.parse_constraint),
        ("platform", "sys_platform", generic.parse_constraint),
    ):
        if text := row.optional_text(key):
            try:
                written = create_nested_marker(variable, parse(_short(text)))
                marker = conditions.both(marker, Marker(written) if written else None)
            except (ValueError, AssertionError):
                raise row.error(key, f"holds {entries.quoted(text)}, which is not valid") from None
    return marker


def _enriched(found: Sequence[Entry], own: Sequence[Entry]) -> list[Entry]:
    """Since Poetry 2, [project] lists the dependencies, and its own table adds their sources."""
    rows = defaultdict(list)
    for row in own:
        rows[entries.name_of(row)].append(row)
    return [b for entry in found for b in entries.branches(entry, rows[entries.name_of(entry)])]


def _groups(pyproject: Pyproject, reader: _Reader) -> dict[str, list[Entry]]:
    """`poetry install` takes every group that is not optional."""
    poetry = pyproject.tool("poetry")
    tables = {
        canonicalize_name(k): poetry.table("group").table(k) for k in poetry.table("group").data
    }
    standard = map(canonicalize_name, pyproject.document.table("dependency-groups").data)
    names = list(dict.fromkeys([*tables, *standard]))
    names = [n for n in names if n not in tables or not flag_in(tables[n], "optional")]
    groups: dict[str, list[Entry]] = {}
    for name in names:
        own: list[Entry] = []
        if name in tables:
            own = reader.table(tables[name].table("dependencies"))[0]
            included = map(canonicalize_name, tables[name].texts("include-groups"))
            names += [other for other in included if other not in names]
        listed = group_entries(pyproject, name)
        groups[name] = _enriched(listed, own) if listed else own
    groups.setdefault("dev", []).extend(reader.table(poetry.table("dev-dependencies"))[0])
    return groups


def _read_sources(pyproject: Pyproject, draft: Draft, is_root: bool) -> dict[str, str]:
    """The URL of each, by its name. PyPI's is empty, so that the user's mirror serves it."""
    rows = pyproject.tool("poetry").tables("source")
    has_default = any(row.text("name").lower() == "pypi" for row in rows)
    urls = {"pypi": ""}
    for row in rows:
        name = row.text("name")
        if name.lower() == "pypi":
            continue
        url = urls[name.lower()] = entries.located(row.text("url"), pyproject.folder)
        priority = row.optional_text("priority") or "primary"
        if priority == "explicit" or not is_root:
            draft.add_index(ProjectIndex(url, "explicit", pyproject.file, name))
        elif priority in ("supplemental", "secondary") or flag_in(row, "secondary"):
            draft.add_index(ProjectIndex(url, "extra", pyproject.file, name))
            draft.notes.append(
                f"the source {entries.quoted(name)} of {pyproject.file} is searched beside the "
                "others, where Poetry searches it after them"
            )
        elif has_default:
            draft.add_index(ProjectIndex(url, "extra", pyproject.file, name))
        else:  # A primary source turns PyPI off, unless PyPI is listed too.
            draft.add_index(ProjectIndex(url, "default", pyproject.file, name))
            has_default = True
    return urls


def _is_package(pyproject: Pyproject, draft: Draft) -> bool:
    poetry = pyproject.tool("poetry")
    if not (
        flag_in(poetry, "package-mode", default=True) and pyproject.document.has("build-system")
    ):
        return False
    module = pyproject.name.replace("-", "_")
    places = (f"{start}{module}{end}" for start in ("", "src/") for end in ("", ".py"))
    if poetry.has("packages") or any(os.path.exists(pyproject.folder / p) for p in places):
        return True
    draft.notes.append(f"the project itself is not installed: {pyproject.folder} has no {module}")
    return False
