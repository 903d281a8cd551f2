"""Requirements files, as pip reads them."""

import getopt
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

from gpu_env.model.errors import InputError
from gpu_env.model.project import Declared, Direct, ProjectIndex
from gpu_env.model.wording import counted, is_url
from gpu_env.programs.declared import entries
from gpu_env.programs.declared.draft import MAX_ENTRIES, Draft
from gpu_env.programs.declared.entries import Entry
from gpu_env.system.files import read_text

_MAX_BYTES = 4_000_000
_MAX_DEPTH = 50
_MAX_JOINED_LINE = 200_000
# On Windows, pip drops a path's backslashes from an option, and uv keeps them.
_SEPARATOR = re.compile(rf"(?<!\\){re.escape(os.sep)}(?=[\w.])")
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
    "--pypi-url": "--index-url",
}
_LONG = """requirement= constraint= editable= index-url= pypi-url= extra-index-url= find-links=
    no-index pre no-binary= only-binary= hash= config-settings= require-hashes no-require-hashes
    trusted-host= prefer-binary use-feature= all-releases= only-final= global-option=
    install-option="""
_ROLES: dict[str, Literal["default", "extra", "links"]] = {
    "--index-url": "default",
    "--extra-index-url": "extra",
    "--find-links": "links",
}
_FORMATS = {"--no-binary": "no-binary", "--only-binary": "no-build"}

_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_OPTIONS = re.compile(r"(?:^|\s)(?=-)")
_NAMED = re.compile(r"[\w.-]+\s*(\[[^]]*\])?\s*@")
_PLACE = re.compile(r"[.~]|file:|[^\s<>=!;]*/|[^\s;]+\.(whl|zip|tgz|tar(\.\w+)?)($|[\s;\[])")
_EXTRAS = re.compile(r"\[([\w\s,.-]*)\]$")
_EGG = re.compile(r"egg=(\w[\w.-]*?)(?:-\d[\w.+]*|==[\w.+]*)?(\[[\w,.-]*\])?")
_SCP = r"git@[\w-]+\.[\w.-]+:"
_CONDA_BUILD = re.compile(r"file://.*/(croot|conda-bld|feedstock_root|tmp/build|work$|work/dist)")

_MISTAKES = (
    (
        r"[\w.-]+=[^=\s]+=\S+$|@EXPLICIT|\S+\.(conda|tar\.bz2)#[0-9a-f]+$",
        "the file is conda's list of packages, from `conda list`, and pip cannot read it",
        "name the environment.yml that `conda env export` writes, or the conda environment",
    ),
    (
        r"(\S+ ){0,3}\S*[$>%#] +(cat|type|pip3?|uv|python3?) |[!%]?(pip3?|conda|uv pip) install ",
        "it is a shell's prompt or command",
        "keep only the requirements, one on each line",
    ),
    (r"Package\s+Version", "the file is the table of `pip list`", "write it with `pip freeze`"),
    (r"<{7}|={7}|>{7}", "it marks a merge conflict", "resolve the conflict"),
    (r"[\w.-]+ ?= ?\d[\w.*+]*$", "it has = where pip needs ==", "write it as name==version"),
    (r"[\w.-]+==\S+ +[a-zA-Z]", "it has more than a requirement", "give each package a line"),
    (_SCP, "it names a repository as git does", "write it as git+ssh://git@HOST/PATH"),
    (r"\S+\.txt$", "it names a file of requirements", "put -r before it"),
)


@dataclass(frozen=True)
class _Line:
    file: Path
    number: int
    written: str
    folder: Path | None
    """The project's, from which relative paths count."""
    is_constraint: bool

    def error(self, cause: str, hint: str) -> InputError:
        return InputError(f"cannot read {self.file}, line {self.number}", cause=cause, hint=hint)

    def __str__(self) -> str:
        return f"line {self.number} of {self.file}"


class RequirementsReader:
    """Reads a file and those that it includes. Each is read once, so a loop is harmless."""

    def __init__(self, draft: Draft, folder: Path | None) -> None:
        self.entries: list[Entry] = []
        self._draft, self._folder = draft, folder
        self._seen: set[tuple[str, bool]] = set()
        self._depth = 0

    def read_file(self, path: Path, *, is_constraint: bool = False) -> None:
        if (key := (os.path.realpath(path), is_constraint)) not in self._seen:
            self._seen.add(key)
            self._draft.add_file(path)
            text = read_text(path, what="requirements file", limit=_MAX_BYTES)
            self.read_lines(path, _joined(text), is_constraint=is_constraint)

    def read_lines(
        self, file: Path, lines: Iterable[tuple[int, str]], *, is_constraint: bool = False
    ) -> None:
        from_conda = 0
        for count, (number, text) in enumerate(lines):
            line = _Line(file, number, _COMMENT.sub("", text).strip(), self._folder, is_constraint)
            if count > MAX_ENTRIES:
                raise self._draft.too_many(f"{MAX_ENTRIES:,} requirements")
            if len(line.written) > _MAX_JOINED_LINE:
                cause = f"it is longer than {_MAX_JOINED_LINE:,} characters, which is the limit"
                raise line.error(cause, "check that this is the right file")
            if (named := _NAMED.match(line.written)) and _CONDA_BUILD.match(
                line.written[named.end() :].strip()
            ):
                from_conda += 1
                line = replace(line, written=named[0].rstrip("@ "))
            self._read(line)
        if from_conda:
            self._draft.notes.append(
                f"{file} gives conda's build folders for {counted(from_conda, 'package')}; "
                "they are taken by name, in any version"
            )

    def _read(self, line: _Line) -> None:
        for name in _VARIABLE.findall(line.written):
            if not os.environ.get(name):
                self._draft.notes.append(f"{line} uses ${{{name}}}, which is not set")
        argument, *rest = _OPTIONS.split(line.written, maxsplit=1)
        entry = _entry(argument.strip(), line) if argument else None
        options, left_over = _options("".join(rest), line)
        if editables := [value for name, value in options if name == "--editable" and not entry]:
            entry, left_over = _editable(editables[0], left_over, line), []
        if left_over:
            self._draft.notes.append(f"{line} has words after its options, which pip ignores too")
        if entry:
            self._add(entry, options, line)
        else:
            for name, value in options:
                self._obey(name, value, line)

    def _add(self, entry: Entry, options: Sequence[tuple[str, str]], line: _Line) -> None:
        draft, project = self._draft, entries.name_of(entry)
        hashes, settings = [], {}
        for name, written in options:
            value = _expanded(written)
            if name == "--hash" and value.startswith("sha256:") and not line.is_constraint:
                hashes.append(value.removeprefix("sha256:").lower())
            elif name == "--config-settings" and project:
                settings[value.partition("=")[0]] = value.partition("=")[2]
            elif name in _ROLES:
                draft.notes.append(f"{line}: {name} counts only on a line of its own, as in pip")
            elif name != "--editable":
                draft.notes.append(f"{line}: this {name} is not obeyed")
        if settings:
            draft.add_option("config-settings-package", {project: settings})
        for taken in entries.applying([replace(entry, hashes=tuple(hashes))]):
            if not line.is_constraint:
                self.entries.append(taken)
            elif isinstance(taken, Declared):
                draft.constraints.append(taken.requirement)
            else:
                draft.notes.append(f"{line}: a constraint on a path or a URL is not obeyed")

    def _obey(self, name: str, written: str, line: _Line) -> None:
        draft, value = self._draft, _expanded(written)
        if name in ("--requirement", "--constraint"):
            self._include(value, line, is_constraint=name == "--constraint")
        elif name in _ROLES:
            beside = entries.located(value, line.file.parent)
            url = beside if os.path.exists(beside) else _located(value, line)
            original = written if written != value else ""
            draft.add_index(ProjectIndex(url, _ROLES[name], line.file, written=original))
        elif name == "--no-index":
            draft.no_index = True
        elif name == "--pre" or (name, value) == ("--all-releases", ":all:"):
            draft.add_option("prerelease", "allow")
        elif name in _FORMATS:
            self._formats(_FORMATS[name], value)
        elif not name.endswith("require-hashes"):
            draft.notes.append(f"{line}: {name} is not obeyed")

    def _formats(self, option: str, value: str) -> None:
        for word in filter(None, value.split(",")):
            if word == ":none:":
                self._draft.uv_options.pop(option, None)
                self._draft.uv_options.pop(f"{option}-package", None)
            elif word == ":all:":
                self._draft.add_option(option, True)
            else:
                self._draft.add_option(f"{option}-package", [canonicalize_name(word)])

    def _include(self, value: str, line: _Line, *, is_constraint: bool) -> None:
        other = entries.located(value, line.file.parent)
        if is_url(other):
            cause = "it includes a file by its URL, which gpu-env does not fetch"
            raise line.error(cause, "download that file, and include the copy")
        if not os.path.exists(other):
            cause = f"it includes {entries.quoted(value)}, which is not there"
            raise line.error(cause, f"check the path, which counts from {line.file.parent}")
        if self._depth >= _MAX_DEPTH:
            raise self._draft.too_many(f"{_MAX_DEPTH} files inside each other")
        self._depth += 1
        self.read_file(Path(other), is_constraint=is_constraint)
        self._depth -= 1


def _joined(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its continuations, under the number of the first."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        is_comment = line.lstrip().startswith("#")
        parts.append("" if is_comment else line.removesuffix("\\"))
        if is_comment or not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number + 1 - len(parts), joined
            parts = []


def _expanded(text: str) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[0], text)


def _options(text: str, line: _Line) -> tuple[list[tuple[str, str]], list[str]]:
    text = _SEPARATOR.sub("/", text)
    try:
        found, rest = getopt.gnu_getopt(shlex.split(text), "r:c:e:i:f:C:", _LONG.split())
    except getopt.GetoptError as error:
        cause = f"the option {entries.quoted(error.opt)} is unknown here, or lacks its value"
        raise line.error(cause, "a requirements file takes only some of pip's options") from None
    except ValueError:
        raise line.error("a quotation mark is not closed", "close it") from None
    return [(_SHORT.get(name, name), value) for name, value in found], rest


def _editable(written: str, rest: Sequence[str], line: _Line) -> Entry:
    if rest[:1] == ["@"]:
        written = " ".join([written, *rest[:2]])
    entry = _entry(written, line) if _NAMED.match(written) else _direct(written, line)
    marker = line.written.partition(";")[2] if written.endswith(";") or ";" in rest else ""
    if marker:
        entry = _direct(f"{written.rstrip(';')} ; {marker}", line)
    return replace(entry, editable=True) if isinstance(entry, Direct) else entry


def _entry(written: str, line: _Line) -> Entry:
    text = _expanded(written)
    if re.match(_SCP, text):
        raise _mistake(line)
    if _PLACE.match(text) and not _NAMED.match(text):
        return _direct(written, line)
    try:
        requirement = entries.requirement_of(text)
    except ValueError:
        raise _mistake(line) from None
    if not requirement.url:
        return Declared(requirement, line.file)
    original = written.partition("@")[2].split()[0] if written != text and "@" in written else ""
    return Direct(
        _located(requirement.url, line),
        requirement.name,
        tuple(sorted(requirement.extras)),
        requirement.marker,
        file=line.file,
        written=original if _VARIABLE.search(original) else "",
    )


def _direct(written: str, line: _Line) -> Direct:
    """A path or a URL with no `name @` before it."""
    separator = "; " if is_url(_expanded(written)) else ";"
    place, _, condition = (part.strip() for part in written.partition(separator))
    if len(written) > entries.MAX_LINE or re.search(r"\.(conda|txt)(#|$)", place):
        raise _mistake(line)
    try:
        marker = entries.marker_of(condition) if condition else None
    except ValueError:
        raise _mistake(line) from None
    place, name, extras = _split_place(place)
    location = _located(_expanded(place), line)
    if re.search(r"\s", place) and not os.path.exists(location):
        raise _mistake(line)
    if wheel := entries.wheel_at(location):
        name = wheel[0]
    original = place if place != _expanded(place) else ""
    return Direct(location, name, extras, marker, file=line.file, written=original)


def _split_place(text: str) -> tuple[str, str | None, tuple[str, ...]]:
    """Take `#egg=name` and `[extras]` off."""
    place, _, fragment = text.partition("#")
    name, extras, kept = None, "", []
    for part in filter(None, fragment.split("&")):
        if egg := _EGG.fullmatch(part):
            name, extras = egg[1], egg[2] or ""
        else:
            kept.append(part)
    if found := _EXTRAS.search(place):
        place, extras = place[: found.start()], found[1]
    place += f"#{'&'.join(kept)}" if kept else ""
    return place, name, tuple(sorted(re.findall(r"[\w.-]+", extras)))


def _located(text: str, line: _Line) -> str:
    if text.startswith("git+git@"):
        return entries.git_location(text.removeprefix("git+"), None, None)
    if line.folder:
        return entries.located(text, line.folder)
    here = entries.located(text, Path())
    return here if os.path.exists(here) else entries.located(text, line.file.parent)


def _mistake(line: _Line) -> InputError:
    for pattern, cause, hint in _MISTAKES:
        if re.match(pattern, line.written[:500]):
            return line.error(cause, hint)
    for name in _VARIABLE.findall(line.written):
        if not os.environ.get(name):
            return line.error(f"it uses ${{{name}}}, which is not set", f"set {name}")
    cause = f"it holds {entries.quoted(line.written)}, which is not a requirement"
    return line.error(cause, "write it as for pip, such as torch>=2.4")
