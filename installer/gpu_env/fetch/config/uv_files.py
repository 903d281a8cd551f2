"""Which of its files uv reads."""

import os
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from gpu_env.fetch.config.values import Location, is_true, read_if_there, unreadable
from gpu_env.model.errors import InputError
from gpu_env.settings import trust
from gpu_env.system.documents import OverLimit, check_size, parse_toml, pyproject_text
from gpu_env.system.native import places

_T = TypeVar("_T")
# The keys that have a say in what we fetch, and how.
_OBEYED = re.compile(
    r"(no-)?index|(extra-)?index-url|find-links|offline|.*proxy|.*insecure-host|keyring-provider"
)


@dataclass(frozen=True)
class UvTable:
    """A table in one of uv's files. No message quotes a value, which may hold a password."""

    path: Path
    data: dict[str, Any]
    is_of_project: bool = False

    def location(self, text: str, *, flat: bool = False) -> Location:
        project_file = self.path if self.is_of_project else None
        return Location(text, self.path.parent, flat, str(self.path), project_file)

    def get(self, key: str, kind: type[_T]) -> _T:
        """The value, or an empty one of its kind."""
        return self._checked(key, self.data.get(key, kind()), kind)

    def items(self, key: str, kind: type[_T]) -> list[_T]:
        return [self._checked(key, item, kind) for item in self.get(key, list)]

    def table(self, key: str) -> "UvTable":
        return replace(self, data=self.get(key, dict))

    def tables(self, key: str) -> list["UvTable"]:
        return [replace(self, data=data) for data in self.items(key, dict)]

    def _checked(self, key: str, value: object, kind: type[_T]) -> _T:
        if not isinstance(value, kind):
            raise unreadable(self.path, f"`{key}` does not have the type that uv expects")
        return value


def read_table(path: Path) -> UvTable | None:
    """uv's part of a file. None where there is no file, or a `pyproject.toml` has no such part."""
    if not os.path.isfile(path):
        return None
    shared = path.name == "pyproject.toml"
    text = pyproject_text(path) if shared and os.access(path, os.R_OK) else read_if_there(path)
    if shared and not re.search(r"\buv\b", text):
        return None
    try:
        check_size(text)
        table = UvTable(path, parse_toml(text))
    except OverLimit as error:
        raise unreadable(path, str(error)) from None
    except ValueError as error:
        # uv passes over it with a warning, but we must not miss a mirror or a ban in silence.
        if shared and not ("tool.uv" in text and re.search("index|offline|find-links", text)):
            return None
        place = re.search(r" \(at line \d+", str(error))
        raise unreadable(path, "it is not valid TOML" + (f"{place[0]})" if place else "")) from None
    if not shared:
        return table
    tools = table.data.get("tool")
    return table.table("tool").table("uv") if isinstance(tools, dict) and "uv" in tools else None


def read_tables() -> list[UvTable]:
    """The strongest comes first: the project's, the user's, then the system's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        if named != os.devnull and not os.path.isfile(named):
            raise InputError(
                f"cannot read the settings in {named}",
                cause="UV_CONFIG_FILE names it, and there is no such file",
                hint="mend or unset UV_CONFIG_FILE",
            )
        return _first([Path(named)])
    if is_true(os.environ.get("UV_NO_CONFIG", "")):
        return []
    nearby = [path / name for path in _project_folders() for name in ("uv.toml", "pyproject.toml")]
    own = platformdirs.PlatformDirs("uv", appauthor=False, roaming=True, multipath=True)
    tables = _of_project(nearby) + _first([own.user_config_path / "uv.toml"])
    if not is_true(os.environ.get("UV_NO_SYSTEM_CONFIG", "")):
        system = own.site_config_dir.split(os.pathsep) + [f"{f}/uv" for f in places.SHARED_SETTINGS]
        tables += _first([Path(folder, "uv.toml") for folder in system])
    return tables


def _first(paths: list[Path]) -> list[UvTable]:
    return next(([table] for table in map(read_table, paths) if table), [])


def _of_project(paths: list[Path]) -> list[UvTable]:
    """Another user's file is refused where we would obey it, and else passed over."""
    for path in filter(os.path.isfile, paths):
        try:
            table = read_table(path)
        except InputError:
            if trust.is_foreign(path):
                continue
            raise
        if table is None:
            continue
        if _has_a_say(table.data) or _has_a_say(table.data.get("pip")):
            trust.refuse_foreign(path)
        return [] if trust.is_foreign(path) else [replace(table, is_of_project=True)]
    return []


def _has_a_say(data: object) -> bool:
    """An `explicit` index, as for PyTorch, serves only the packages that name it."""
    if not isinstance(data, dict):
        return False
    keys, indexes = set(filter(_OBEYED.fullmatch, data)), data.get("index")
    if isinstance(indexes, list) and all(
        isinstance(index, dict) and index.get("explicit") and not index.get("default")
        for index in indexes
    ):
        keys.remove("index")
    return bool(keys)


def _project_folders() -> list[Path]:
    """Upwards from the root of the workspace or the project, or else from the working folder."""
    named = (os.environ.get(name, "") for name in ("UV_WORKING_DIR", "UV_PROJECT"))
    try:
        start = Path(os.path.abspath(Path(*named)))
    except FileNotFoundError:  # The working folder was deleted.
        return []
    projects = [path for path in (start, *start.parents) if os.path.isfile(path / "pyproject.toml")]
    if projects:
        start = projects[1] if projects[1:] and _is_member(*projects[:2]) else projects[0]
    return [start, *start.parents]


def _is_member(project: Path, root: Path) -> bool:
    path = root / "pyproject.toml"
    if trust.is_foreign(path):
        return False  # Or anyone could hide a project's settings, by claiming it from above.
    table = read_table(path)
    parts = project.relative_to(root).parts

    def is_among(key: str) -> bool:
        globs = table.table("workspace").items(key, str) if table else []
        return any(
            len(glob) == len(parts) and all(map(fnmatchcase, parts, glob))
            for glob in (Path(text).parts for text in globs)
        )

    return is_among("members") and not is_among("exclude")
