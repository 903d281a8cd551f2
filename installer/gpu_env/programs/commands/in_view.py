"""The venvs that a script or `make` is likely to use. They are only read, never run."""

import os
import re
from pathlib import Path

from gpu_env.programs.commands.sight import Sight
from gpu_env.settings.trust import passes_over
from gpu_env.system.native import places
from gpu_env.system.projects import PYPROJECT, folders_upwards
from gpu_env.system.venvs import active_venvs, is_venv, venv_in

_USUAL_NAMES = (".venv", "venv")
_MOST_ARGUMENTS = 16
_ATTACHED_OPTION = re.compile(r"^(-C|--directory=|--file=|-.*)")
_PROJECT_MARKS = (PYPROJECT, "requirements.txt", "setup.py", ".git")


def venvs_in_view(sight: Sight) -> list[str]:
    """The likeliest first. conda's base is last, since many shells activate it unasked."""
    sight.is_local = True
    active = active_venvs(sight.environ)
    chosen = [venv for venv in active if not _is_conda_base(sight, venv)]
    projects = [project_venv(sight, start) for start in _starts(sight)]
    python = sight.find("python3") or sight.find("python")
    on_path = places.root_of(python) if python and is_venv(places.root_of(python)) else None
    return [venv for venv in dict.fromkeys([*chosen, *projects, on_path, *active]) if venv]


def _is_conda_base(sight: Sight, venv: str) -> bool:
    if sight.environ.get("CONDA_DEFAULT_ENV") == "base" and os.path.isdir(f"{venv}/conda-meta"):
        return True
    return os.path.isdir(f"{venv}/condabin")


def _starts(sight: Sight) -> list[str]:
    """Where the first path lies, as in `bash app/train.sh` or `make -C app`; then here."""
    if sight.arguments[:1] == ["-c"]:
        sight.read_first(sight.arguments)  # So that a shell's commands all share one answer.
        return [sight.folder]
    sight.is_local = True
    for place, word in enumerate(sight.arguments[:_MOST_ARGUMENTS]):
        sight.read_first(sight.arguments[place:])
        operand = _ATTACHED_OPTION.sub("", word) if word.startswith("-") else word
        if operand and os.path.exists(path := sight.absolute(operand)):
            return [path if os.path.isdir(path) else os.path.dirname(path), sight.folder]
        if re.fullmatch(r"[\w./-]*/[\w./-]*", operand):  # Else it may be code, with secrets in it.
            sight.watched.append(sight.absolute(operand))
    sight.read_first(sight.arguments[_MOST_ARGUMENTS:])
    return [sight.folder]


def project_venv(sight: Sight, start: str) -> str | None:
    """The nearest venv in or above a folder, within its repository, unless another user's."""
    chosen = sight.environ.get("UV_PROJECT_ENVIRONMENT")
    for folder in folders_upwards(start):
        names = [chosen] if chosen and os.path.exists(f"{folder}/{PYPROJECT}") else []
        for venv in (os.path.join(folder, name) for name in (*names, *_USUAL_NAMES)):
            sight.watched += [f"{venv}/pyvenv.cfg", f"{venv}/conda-meta"]
            if is_venv(venv):
                return None if passes_over(Path(venv)) else os.path.realpath(venv)
        marks = [f"{folder}/{name}" for name in _PROJECT_MARKS]
        sight.watched += [mark for mark in marks if not os.path.exists(mark)]
        if any(map(os.path.exists, marks)):
            sight.watched.append(f"{folder}/*/pyvenv.cfg")
            if found := venv_in(folder):
                return None if passes_over(Path(found)) else found
            if os.path.exists(f"{folder}/.git"):
                return None
    return None
