"""Follow a command line through launchers and `#!` lines, to the program that it starts."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from gpu_env.programs.commands import installers, interpreters, managers
from gpu_env.programs.commands.launchers import Launcher, Options, launchers
from gpu_env.programs.commands.sight import Sight
from gpu_env.programs.formats import NATIVE
from gpu_env.programs.python import is_launcher
from gpu_env.system.commands import run_program
from gpu_env.system.native import places
from gpu_env.system.projects import PYTHON_MANAGERS, folders_upwards
from gpu_env.system.venvs import is_venv

_PYTHON = re.compile(r"(python|pypy)[0-9.]*t?")
# pip and uv write this where the venv's path is long, or holds a space.
_WRAPPED = re.compile(r"#!/bin/sh\n'''exec' (?:\"([^\"]+)\"|'([^']+)'|(\S+))")
_OUR_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONPATH")
_MOST_HOPS = 32
_HELP_SECONDS, _NO_COLOUR = 60, {"NO_COLOR": "1"}
_LONGEST_SHEBANG = 4096


@contextmanager
def follow(command: Sequence[str], *, dry_run: bool = False) -> Iterator[Sight]:
    """The paths last until the block ends. Except in a dry run, a manager may make its venv."""
    sight = Sight(next(iter(folders_upwards()), "/"), dict(os.environ), len(command))
    with ExitStack() as stack:
        words: list[str] | None = list(command)
        for _ in range(_MOST_HOPS):
            if not words:
                break
            words = _step(sight, words, None if dry_run else stack)
        else:
            sight.unseen = f"cannot find the end of the launchers in {command[0]}"
        yield sight


def _step(sight: Sight, words: list[str], stack: ExitStack | None) -> list[str] | None:
    """The command that this one starts, if there is another."""
    sight.read_first(words)
    sight.arguments = words[1:]
    path = sight.find(words[0])
    name = places.program_name(words[0])
    if not os.path.isdir(sight.folder):
        sight.unseen, sight.is_lasting = f"cannot find the folder {sight.folder}", False
    elif path and _PYTHON.fullmatch(name) and words[1:2] == ["-m"] and _is_manager(words[2:3]):
        return _launcher(sight, [path, *words[1:3]], words[3:], stack)
    elif sight.managed is not None and _is_managed(sight, path):
        sight.paths = sight.managed
        if path:
            _installer_of_python(sight, path)
    elif not path:
        sight.unseen, sight.is_missing = f"cannot find {words[0]}", True
    elif name in launchers():
        return _launcher(sight, [path], words[1:], stack)
    elif _PYTHON.fullmatch(name):
        _python(sight, path)
        _installer_of_python(sight, path)
    elif name in ("R", "Rscript"):
        _r(sight, path)
    elif is_launcher(path) and is_venv(root := places.root_of(path)):
        sight.script = sight.script or path
        return [places.python_of(root), path, *words[1:]]
    elif (start := _start(path)).startswith(NATIVE.magic):
        sight.paths, sight.title, sight.opaque = [path], path, path
    elif interpreter := _interpreter(start):
        sight.script = sight.script or path
        return [*interpreter, path, *words[1:]]
    else:
        sight.opaque = path
    return None


def _is_manager(module: list[str]) -> bool:
    return any(name in PYTHON_MANAGERS for name in module)


def _is_managed(sight: Sight, path: str | None) -> bool:
    """Whether it is the manager's own Python, or one of its tasks."""
    if not path:
        return True
    is_on_path = os.path.dirname(path) in os.get_exec_path(sight.environ)
    return is_on_path and bool(_PYTHON.fullmatch(places.program_name(path)))


def _python(sight: Sight, path: str) -> None:
    searched = interpreters.python_path(path, sight.environ, sight.folder)
    root = places.root_of(path)
    sight.watched += [f"{root}/pyvenv.cfg", *interpreters.signs_of_packages(searched)]
    sight.paths = interpreters.package_folders(root, searched)
    sight.title = next(iter(sight.paths), path)


def _installer_of_python(sight: Sight, path: str) -> None:
    sight.installer = installers.of_python(path, sight.arguments, sight.folder)
    if sight.installer and (named := sight.installer.options.values(["--python"])):
        other = sight.absolute(named[-1])
        sight.paths = []
        if python := sight.find(places.python_of(other) if os.path.isdir(other) else other):
            _python(sight, python)


def _python_of_uv(sight: Sight, installer: installers.Installer) -> None:
    """`uv pip` takes no notice of a project, or of its `.python-version`."""
    options = installer.options
    ask = [*installer.start, "python", "find", "--no-project", "--no-config"]
    ask += [f"--directory={folder}" for folder in options.values(["--directory"])]
    ask += ["--system"] if options.has(["--system"]) else []
    request = options.values(["-p", "--python"]) or [sight.environ.get("UV_PYTHON", "")]
    ask += ["--", request[-1]] if request[-1] else []
    asked = run_program(ask, _HELP_SECONDS, env=sight.environ | _NO_COLOUR, cwd=sight.folder)
    sight.paths = []
    if asked.code == 0:  # Else the command itself will say that it has no Python.
        _python(sight, sight.absolute(asked.out.strip()))


def _r(sight: Sight, path: str) -> None:
    searched = interpreters.r_path(f"{os.path.dirname(path)}/Rscript", sight.environ, sight.folder)
    sight.watched += searched
    sight.paths = list(filter(os.path.isdir, searched))
    sight.title = next(iter(sight.paths), path)


def _launcher(
    sight: Sight, start: list[str], arguments: list[str], stack: ExitStack | None
) -> list[str] | None:
    """`start` is its program, or a Python with `-m` and its name."""
    name, words = places.program_name(start[-1]), [*start, *arguments]
    launcher, options = launchers()[name], Options()
    sight.is_local = True
    sight.is_remote |= launcher.remote
    if name == "uv" and (installer := installers.of_uv(start, arguments, sight.folder)):
        sight.installer = installer
        if installer.installs:
            _python_of_uv(sight, installer)
        return None
    if launcher.help and any(word.startswith("-") for word in arguments):
        asked = run_program([*start, *launcher.help], _HELP_SECONDS, env=sight.environ | _NO_COLOUR)
        launcher = launcher.with_help(asked.out)
    if launcher.verb:
        rest = options.read(launcher, arguments)
        if tuple(rest[:1]) != launcher.verb:
            sight.read_first(rest)
            sight.opaque = words[0]
            return None
        rest = options.read(launcher, rest[1:])
    else:
        rest = _after_options(sight, launcher, options, arguments)
    sight.read_first(rest)
    if options.has(launcher.hides) or (launcher.remote and ":" in rest):
        sight.opaque, sight.unread = words[0], -1
        return None
    if options.has(launcher.filters):
        sight.reset = name, rest
    if launcher.verb and rest:
        return managers.enter(sight, name, options, words, rest, stack)
    if options.has(launcher.chdir):
        sight.folder = sight.absolute(options.values(launcher.chdir)[-1])
    return rest


def _after_options(
    sight: Sight, launcher: Launcher, options: Options, words: list[str]
) -> list[str]:
    def is_command(word: str) -> bool:
        return "/" in word or bool(sight.find(word))

    words = options.read(launcher, words, is_command if launcher.remote else None)
    while options.given and options.given[-1][0] in launcher.splits:
        text = options.given.pop()[1]
        sight.read_first([text, *words])
        words = options.read(launcher, _split_string(sight, text) + words)
    if launcher.assigns:
        words = _assign(sight, launcher, options, words)
    words = words[launcher.operands :]
    return ["sh", "-c", *words[1:]] if words[:1] and words[0] in launcher.shell else words


def _split_string(sight: Sight, text: str) -> list[str]:
    """As `env -S` does, short of its rarer escapes."""
    sight.is_lasting &= "${" not in text
    text = re.sub(r"\$\{(\w+)\}", lambda name: sight.environ.get(name[1], ""), text)
    try:
        return shlex.split(text.replace(r"\_", " "))
    except ValueError:
        return text.split()


def _assign(sight: Sight, launcher: Launcher, options: Options, words: list[str]) -> list[str]:
    changed = options.values(launcher.unsets)
    if options.has(launcher.empties):
        changed += [*sight.environ, *_OUR_VARIABLES]
    for name in changed:
        sight.environ.pop(name, None)
    while words and "=" in words[0]:
        name, _, value = words.pop(0).partition("=")
        sight.environ[name] = value
        changed.append(name)
    if not set(changed).isdisjoint(_OUR_VARIABLES):
        sight.reset = "env", words
    return words


def _start(path: str) -> bytes:
    if not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(_LONGEST_SHEBANG)


def _interpreter(start: bytes) -> list[str]:
    """The kernel gives the interpreter the rest of the line as one argument."""
    text = os.fsdecode(start.partition(b"\0")[0])
    if wrapped := _WRAPPED.match(text):
        return ["".join(wrapped.groups(""))]
    return text[2:].partition("\n")[0].strip().split(maxsplit=1) if text.startswith("#!") else []
