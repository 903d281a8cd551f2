"""Where a command keeps NVIDIA libraries of its own, as far as can be seen before it starts.

A Python corrects this as it starts, unless `-I`, `-E` or a new PYTHONPATH hides our sitecustomize.
`run` imports this module, so it must stay quick to import.
"""

import os

from gpu_env.prefix.startup._gpu_env.binaries import with_bundled
from gpu_env.prefix.startup._gpu_env.own import library_folders
from gpu_env.system.native import handover, owners
from gpu_env.system.prefixes import is_environment
from gpu_env.system.projects import PYTHON_MANAGERS
from gpu_env.system.venvs import active_venv, is_venv, site_folders, venv_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_LONGEST_FIRST_LINE = 256
_SCRIPTS = (".sh", ".bash", ".py", ".sbatch", ".slurm")
_RUN_THE_PROJECT = ("make", "just", "tox", "nox", "snakemake", *PYTHON_MANAGERS)


def own_folders(prefix: str, command: "Sequence[str]", environ: "Mapping[str, str]") -> list[str]:
    program = handover.which(command[0], environ)
    if not program:
        return []
    interpreter = _interpreter_of(program)
    if python := _first_python([program, *interpreter], environ):
        return _of_python(_root_of(python), environ)
    # The loader takes a program's $ORIGIN from its real path.
    files = list(with_bundled(os.path.realpath(program), set(), may_be_own))
    searched = (os.path.realpath(folder) for file in files for folder in file.folders)
    folders = [folder for folder in dict.fromkeys(searched) if may_be_own(f"{folder}/")]
    if any(os.path.isfile(f"{prefix}/lib/{name}") for file in files for name in file.needed):
        return folders
    # A script or a launcher may start any Python, so we take the likeliest.
    python = _first_python(command[1:], environ)
    if python and (python in command or is_venv(_root_of(python))):
        root: str | None = _root_of(python)
    elif interpreter and is_venv(_root_of(program)):
        root = _root_of(program)
    else:
        root = active_venv(environ) or _venv_here(program, command)
    return folders + _of_python(root, environ)


def _venv_here(program: str, command: "Sequence[str]") -> str | None:
    """The working folder's, if the command runs that project's code. Being in it is not enough."""
    venv = venv_in(".", by_any_name=False)
    if not (venv and _runs_code_from_here(program, command)):
        return None
    if owners.other_owner(".venv") is None:
        return venv
    from pathlib import Path

    from gpu_env.settings.trust import passes_over

    return None if passes_over(Path.cwd() / ".venv") else venv


def _runs_code_from_here(program: str, command: "Sequence[str]") -> bool:
    """A bare word is no sign, since the folder may hold a file with any name."""
    words = {word for argument in command for word in (argument, *argument.split())}
    named = [program]
    for before, word in zip(["", *command], command, strict=False):
        if os.path.basename(before) in handover.SHELLS:
            named.append(word)
    for word in words:
        if os.path.basename(word) in _RUN_THE_PROJECT:
            return True
        if word.endswith(_SCRIPTS) or ("/" in word and os.access(word, os.X_OK)):
            named.append(word)
    here = os.path.join(os.getcwd(), "")
    folders = (os.path.realpath(os.path.dirname(path)) for path in named if os.path.isfile(path))
    return any(f"{folder}/".startswith(here) for folder in folders)


def _interpreter_of(script: str) -> list[str]:
    try:
        with open(script, "rb") as file:
            line = file.readline(_LONGEST_FIRST_LINE)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") and b"\0" not in line else []


def _first_python(words: "Sequence[str]", environ: "Mapping[str, str]") -> str | None:
    for word in words:
        is_python = os.path.basename(word).rstrip("0123456789.t") in ("python", "pypy")
        if is_python and (path := handover.which(word, environ)):
            return path
    return None


def _root_of(program: str) -> str:
    return os.path.join(os.path.dirname(program), os.pardir)


def _of_python(root: str | None, environ: "Mapping[str, str]") -> list[str]:
    added = [folder for folder in environ.get("PYTHONPATH", "").split(":") if folder]
    return library_folders(added + site_folders(root)) if root else []


def may_be_own(library: str) -> bool:
    """A toolkit's stubs cannot run, and `--env` outranks the environment of a program's build."""
    folder = os.path.dirname(library)
    return not folder.endswith("/stubs") and not is_environment(os.path.dirname(folder))
