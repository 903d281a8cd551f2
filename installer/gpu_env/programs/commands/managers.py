"""Ask uv, Poetry and their like which environment they would run a command in."""

import json
import os
import re
from contextlib import ExitStack

from gpu_env.programs.commands import installers, interpreters
from gpu_env.programs.commands.in_view import project_venv
from gpu_env.programs.commands.launchers import Launcher, Options, launchers
from gpu_env.programs.commands.sight import Sight
from gpu_env.system.asking import first_answer
from gpu_env.system.projects import folders_upwards
from gpu_env.system.venvs import active_venv

_HOOK = os.path.join(os.path.dirname(__file__), "hook")
_MARK = "--gpu-env-asks"
_INLINE_METADATA = re.compile(r"(?m)^# /// script\s*$")
_LOCAL_PACKAGE = re.compile(r'(?m)^source = \{ (?:editable|virtual|directory) = "(.+)" \}')


def enter(
    sight: Sight,
    name: str,
    options: Options,
    words: list[str],
    command: list[str],
    stack: ExitStack | None,
) -> list[str] | None:
    """Returns `command`, the end of `words`, if it is a program to follow further.

    Without a `stack`, which holds the manager while its files are read, nothing is started.
    """
    sight.arguments = command
    manager, tool, started_in = launchers()[name], f"`{name} run`", sight.folder
    if options.has(manager.chdir):
        sight.folder = sight.absolute(options.values(manager.chdir)[-1])
    project = sight.absolute(next(reversed(options.values(manager.project)), ""))
    is_script = options.has(manager.scripts) or command[0].lower().endswith((".py", ".pyw"))
    is_module = options.has(manager.modules)
    script = sight.absolute(command[0]) if is_script and not is_module else None
    is_inline = bool(script and manager.inline and _INLINE_METADATA.search(_text(script)))
    sight.title = script.removesuffix(".py") if script and is_inline else project

    if command[0] == "-" or "://" in command[0] or (is_inline and "ask" not in manager.inline):
        sight.unseen = f"cannot see which packages {tool} gives {command[0]}"
        sight.watched += [script] if script else []
    elif stack is None:
        sight.unseen = f"a dry run does not start {tool}, so it cannot see what that would install"
        sight.is_withheld = True
        if manager.in_project and not is_inline:
            is_active = options.has(manager.active)
            venv = active_venv(sight.environ) if is_active else project_venv(sight, project)
            sight.paths = [venv] if venv else []
    else:
        own = words[: len(words) - len(command)]
        if is_module or (script and os.path.isfile(script) and "ask" in manager.inline):
            # A script chooses its environment, so it stays. The hook ends Python before it runs.
            question = [*own, "site" if is_module else command[0], _MARK]
            environ = _with_hook(sight.environ)
        else:
            question, environ = _in_its_stead(manager, own, command[0]), sight.environ
        asked = first_answer(question, _MARK, environ, started_in, hold=manager.streams)
        answer = stack.enter_context(asked)
        _watch(sight, manager, options, project, script)  # Only now may there be a lock to read.
        if answer:
            _take(sight, *json.loads(answer))
            is_python = is_module or bool(script)
            if is_python:
                arguments = ["-m", *command] if is_module else command
                python = sight.find("python") or "python"
                sight.installer = installers.of_python(python, arguments, sight.folder)
            return None if is_python else [_without_selector(manager, command[0]), *command[1:]]
        sight.unseen, sight.is_lasting = f"{tool} did not start a Python to ask", False
    return None


def _in_its_stead(manager: Launcher, own: list[str], first: str) -> list[str]:
    """The user's own options, with our script for the command."""
    selector = first.removesuffix(_without_selector(manager, first))
    at = len(own) - (own[-1] == "--")
    own = [*own[:at], *manager.asking, *own[at:]]
    return [*own, f"{selector}python", f"{_HOOK}/sitecustomize.py", _MARK]


def _with_hook(environ: dict[str, str]) -> dict[str, str]:
    others = [environ["PYTHONPATH"]] if environ.get("PYTHONPATH") else []
    return environ | {"PYTHONPATH": os.pathsep.join([_HOOK, *others])}


def _without_selector(manager: Launcher, word: str) -> str:
    return word.split(":", 1)[-1] if manager.selects else word


def _take(sight: Sight, prefix: str, searched: list[str], path: str, folder: str) -> None:
    prefix = os.path.realpath(prefix)
    sight.folder, sight.environ["PATH"] = folder, path
    searched = [sight.absolute(entry) for entry in searched if entry]
    sight.paths = sight.managed = interpreters.package_folders(prefix, searched)
    sight.watched += interpreters.signs_of_packages(searched)
    sight.watched.append(f"{os.path.dirname(prefix)}/envs.toml")  # What `poetry env use` writes.


def _watch(
    sight: Sight, manager: Launcher, options: Options, project: str, script: str | None
) -> None:
    sight.is_lasting &= not options.has(manager.renews)
    starts = [sight.folder, project, *([os.path.dirname(script)] if script else [])]
    for folder in dict.fromkeys(above for start in starts for above in folders_upwards(start)):
        sight.watched += [f"{folder}/{name}" for name in manager.files]
        if "uv.lock" in manager.files:
            members = _LOCAL_PACKAGE.findall(_text(f"{folder}/uv.lock"))
            sight.watched += [os.path.join(folder, member, "pyproject.toml") for member in members]
    settings = sight.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    sight.watched += [f"{settings}/{name}" for name in manager.settings]
    sight.watched += filter(os.path.isfile, (sight.absolute(value) for _, value in options.given))
    sight.watched += [script, f"{script}.lock"] if script else []


def _text(path: str) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()
