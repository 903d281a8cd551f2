"""One requirement, on an index or on a place, as every form of file writes it."""

import copy
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from gpu_env.model.errors import InputError
from gpu_env.model.project import Declared, Direct
from gpu_env.model.table import Table
from gpu_env.model.wording import is_url
from gpu_env.programs.declared import conditions
from gpu_env.system.documents import parse_toml
from gpu_env.system.files import read_text

Entry = Declared | Direct

_MAX_BYTES = 32_000_000
MAX_LINE = 10_000
_MAX_MARKER = 200_000
_MAX_BRACKETS = 30
_MAX_OPTION_LEVELS = 32
_HINT = "correct that key, or name another of the project's files with -r"
_PROJECT_ROOT = re.compile(r"(file://)?/?(\$\{PROJECT_ROOT\}|\{root:uri\})")
_LOCAL = re.compile(r"file:(//(localhost)?)?")


def read_document(path: Path) -> Table:
    text = read_text(path, what="project file", limit=_MAX_BYTES)
    try:
        return Table(parse_toml(text), str(path), _HINT)
    except ValueError as error:
        hint = "correct that line, or take the file from the project again"
        raise InputError(f"cannot read {path}", cause=str(error), hint=hint) from error


def option_in(table: Table, key: str) -> object:
    """A value that is handed on to uv. tomli reads deeper tables than tomli-w can write."""
    if _is_deeper(table.data[key], _MAX_OPTION_LEVELS):
        raise table.error(key, f"nests more than {_MAX_OPTION_LEVELS} levels deep")
    return table.data[key]


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in inner)


def quoted(text: str) -> str:
    """For a message. An address may hold a secret."""
    return "a text with an address" if re.search(r"://|@", text) else repr(text[:80])


def requirement_of(text: str) -> Requirement:
    """Raises ValueError."""
    _check_size(text, MAX_LINE)
    return Requirement(text)


@functools.lru_cache(maxsize=4096)
def marker_of(text: str) -> Marker:
    """Raises ValueError."""
    _check_size(text, _MAX_MARKER)
    return Marker(text)


def _check_size(text: str, limit: int) -> None:
    if len(text) > limit:
        raise ValueError("it is too long")
    depth = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        if depth > _MAX_BRACKETS:
            raise ValueError("it nests too deeply")


def requirement_in(table: Table, key: str, text: str) -> Requirement:
    try:
        return requirement_of(text)
    except ValueError:
        raise table.error(key, f"holds {quoted(text)}, which is not a requirement") from None


def marker_in(table: Table, key: str, text: str | None = None) -> Marker | None:
    text = text or table.optional_text(key)
    try:
        return marker_of(text) if text else None
    except ValueError:
        raise table.error(key, f"holds {quoted(text or '')}, which is not a marker") from None


def versions_in(table: Table, key: str) -> SpecifierSet:
    text = (table.optional_text(key) or "").strip()
    try:
        return SpecifierSet("" if text == "*" else text)
    except ValueError:
        raise table.error(key, f"holds {quoted(text)}, which is not a range of versions") from None


def flag_in(table: Table, key: str, default: bool = False) -> bool:
    return table.get(key, bool) if table.has(key) else default


def entry_of(requirement: Requirement, file: Path, folder: Path) -> Entry:
    if not requirement.url:
        return Declared(requirement, file)
    location = located(_PROJECT_ROOT.sub(".", requirement.url), folder)
    extras = tuple(sorted(requirement.extras))
    return Direct(location, requirement.name, extras, requirement.marker, file=file)


def located(text: str, folder: Path) -> str:
    """A URL as it is, and a path or a `file:` URL as an absolute path."""
    if local := _LOCAL.match(text):
        text = unquote(text[local.end() :].partition("#")[0])
    elif is_url(text):
        return text
    return os.path.abspath(folder / os.path.expanduser(text.replace("\0", "")))


def git_location(repository: str, reference: str | None, subdirectory: str | None) -> str:
    if scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(.*)", repository):
        repository = f"ssh://{scp[1]}/{scp[2]}"
    location = f"git+{repository.removeprefix('git+')}"
    return inside(f"{location}@{reference}" if reference else location, subdirectory)


def inside(url: str, subdirectory: str | None) -> str:
    return f"{url}#subdirectory={subdirectory}" if subdirectory else url


def place_in(row: Table, folder: Path) -> str | None:
    """The `git`, `url` or `path` of a table, which uv, Poetry and pixi all spell alike."""
    subdirectory = row.optional_text("subdirectory")
    if row.has("git"):
        keys = [key for key in ("rev", "tag", "branch") if row.has(key)]
        return git_location(row.text("git"), row.text(keys[0]) if keys else None, subdirectory)
    if row.has("url"):
        return inside(located(row.text("url"), folder), subdirectory)
    if row.has("path"):
        return located(os.path.join(row.text("path"), subdirectory or ""), folder)
    return None


def wheel_at(location: str) -> tuple[str, Version] | None:
    name = unquote(re.split(r"[?#]", location)[0].rpartition("/")[2])
    try:
        return parse_wheel_filename(name)[:2]
    except InvalidWheelFilename:
        return None


def name_of(entry: Entry) -> str:
    return canonicalize_name(
        entry.requirement.name if isinstance(entry, Declared) else entry.name or ""
    )


def extras_of(entry: Entry) -> tuple[str, ...]:
    extras = entry.requirement.extras if isinstance(entry, Declared) else entry.extras
    return tuple(sorted(map(canonicalize_name, extras)))


def condition_of(entry: Entry) -> Marker | None:
    return entry.requirement.marker if isinstance(entry, Declared) else entry.marker


def with_marker(entry: Entry, marker: Marker | None) -> Entry:
    if isinstance(entry, Direct):
        return replace(entry, marker=marker)
    requirement = copy.copy(entry.requirement)
    requirement.marker = marker
    return replace(entry, requirement=requirement)


def applying(entries: Sequence[Entry], extras: frozenset[str] = frozenset()) -> Iterator[Entry]:
    """Those that can apply with these extras. Their markers then name no extra."""
    for entry in entries:
        can_hold, marker = conditions.settled(condition_of(entry), extras)
        if can_hold:
            yield with_marker(entry, marker)


def branches(entry: Entry, sources: Sequence[Entry]) -> Iterator[Entry]:
    """The entry from each source under that source's marker, and as it is where none applies."""
    own, markers = condition_of(entry), [condition_of(source) for source in sources]
    for source, marker in zip(sources, markers, strict=True):
        yield with_marker(_from_source(entry, source), conditions.both(own, marker))
    limits = [marker for marker in markers if marker]
    if len(limits) == len(markers) and not any(conditions.negated(m) in limits for m in limits):
        covered = conditions.either(limits)
        yield with_marker(entry, conditions.both(own, covered and conditions.negated(covered)))


def _from_source(entry: Entry, source: Entry) -> Entry:
    if isinstance(source, Direct):
        return replace(source, extras=extras_of(entry))
    if isinstance(entry, Direct):
        return entry
    requirement = copy.copy(entry.requirement)
    requirement.specifier &= source.requirement.specifier
    return replace(entry, requirement=requirement, index=source.index)
