"""Recognise pip, `uv pip` and a setup.py, and read what they are asked to install."""

import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpu_env.programs.commands.launchers import Launcher, Options
from gpu_env.system.native import places

_PIP = re.compile(r"pip[0-9.]*")
_PYTHON = Launcher(valued=("-m", "-c", "-W", "-X"), splits=("-m", "-c"))
_EXTRAS = re.compile(r"\[[^\[\]]*\]$")
_FILE_URL = re.compile(r"^(?:[\w.\[\],-]+ *@ *)?file://")
_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")


@dataclass
class Installer:
    tool: Literal["pip", "uv", "setup.py"]
    start: list[str]
    """The words that start the tool."""
    options: Options = field(default_factory=Options)
    trees: list[str] = field(default_factory=list)
    """The folders that it builds."""
    named: list[Requirement] = field(default_factory=list)
    """What it takes from an index."""
    unread: list[str] = field(default_factory=list)
    """Archives, URLs and files of requirements."""
    has_wheels: bool = False

    @property
    def installs(self) -> bool:
        return bool(self.trees or self.named or self.unread or self.has_wheels)

    @property
    def may_build_others(self) -> bool:
        """Whether it may compile CUDA in a package that is none of `trees`."""
        if self.unread:
            return True
        only_binary = ":all:" in self.options.values(["--only-binary"])
        if self.options.has(["--no-build"]) or only_binary:
            return self.options.has(["--no-binary"])
        if self.has_wheels and not self.options.has(["--no-deps"]):
            return True
        return not all(map(_is_plain, self.named))

    def known_to_compile(self) -> dict[str, list[str]]:
        """Each such project, with the components that it needs."""
        names = (canonicalize_name(requirement.name) for requirement in self.named)
        return {name: _table()["compiled"][name] for name in names if name in _table()["compiled"]}


def of_python(python: str, arguments: list[str], folder: str) -> Installer | None:
    """pip's own script comes here too, by its `#!` line."""
    options = Options()
    rest = options.read(_PYTHON, arguments)
    if options.values(["-m"]) == ["pip"]:
        return _read(Installer("pip", [python, "-m", "pip"]), rest, folder)
    if options.has(_PYTHON.splits) or not rest:
        return None
    script = os.path.join(folder, rest[0])
    if _PIP.fullmatch(places.program_name(script)):
        return _read(Installer("pip", [python, script]), rest[1:], folder)
    if os.path.basename(script) == "setup.py" and set(rest) & set(_words("setup-verbs")):
        return Installer("setup.py", [python, script], trees=[os.path.dirname(script)])
    return None


def of_uv(start: list[str], arguments: list[str], folder: str) -> Installer | None:
    installer = Installer("uv", start)
    rest = installer.options.read(_syntax(), arguments)
    return _read(installer, rest[1:], folder) if rest[:1] == ["pip"] else None


def _read(installer: Installer, words: list[str], folder: str) -> Installer:
    options, operands = installer.options, []
    while words := options.read(_syntax(), words):
        operands.append(words.pop(0))
    verb = operands.pop(0) if operands else ""
    if verb not in ("install", "wheel", "sync") or options.has(["-h", "--help"]):
        return installer
    installer.unread += options.values(_words("lists"))
    if verb == "sync":
        installer.unread += operands
        return installer
    folder = os.path.join(folder, *options.values(["--directory"])[-1:])
    for operand in (*operands, *options.values(["-e", "--editable"])):
        _add(installer, operand, folder)
    return installer


def _add(installer: Installer, operand: str, folder: str) -> None:
    place = _EXTRAS.sub("", operand.strip())
    if _FILE_URL.match(place):
        place = unquote(_FILE_URL.sub("", place))
    path = os.path.join(folder, place)
    # A bare word is a project's name, even where a folder has that name.
    is_path = "/" in place or os.sep in place or place.startswith(".")
    if is_path and any(os.path.isfile(f"{path}/{name}") for name in ("setup.py", "pyproject.toml")):
        installer.trees.append(os.path.realpath(path))
    elif place.endswith(".whl"):
        installer.has_wheels = True
    elif (requirement := parse(operand)) and not (requirement.url or place.endswith(_ARCHIVES)):
        installer.named.append(requirement)
    else:
        installer.unread.append(operand)


def parse(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except (InvalidRequirement, RecursionError):
        return None


def _is_plain(requirement: Requirement) -> bool:
    """An extra may bring any other project, except one that only names a CUDA."""
    name = canonicalize_name(requirement.name)
    is_listed = any(fnmatchcase(name, pattern) for pattern in _words("plain"))
    return is_listed and all(re.search("cu(da|\\d)", extra) for extra in requirement.extras)


@cache
def _table() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def _words(key: str) -> tuple[str, ...]:
    return tuple(_table()[key].split())


def _syntax() -> Launcher:
    return Launcher(valued=_words("valued"))
