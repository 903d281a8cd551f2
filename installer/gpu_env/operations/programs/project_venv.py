"""Which venv `sync` may change."""

import os
from pathlib import Path

from gpu_env.activation.link import linked_prefixes
from gpu_env.model.errors import InputError
from gpu_env.packages.staging import Stage
from gpu_env.prefix import registry
from gpu_env.prefix.generations import real_prefix
from gpu_env.prefix.project_environment import pointers
from gpu_env.settings.trust import refuse_foreign
from gpu_env.system import venvs
from gpu_env.system.prefixes import is_environment
from gpu_env.system.projects import LOCK, PROJECT_FILES, SETTINGS


def existing_venv(project: Path, named: Path | None) -> Path | None:
    """The named one, else the project's, else an active one that may be the project's."""
    place, is_named = _place(project, named)
    Stage(place).recover()
    if is_named:
        return place if venvs.is_venv(str(place)) else None
    if own := venvs.venv_in(str(project)):
        refuse_foreign(Path(own))
        return Path(own)
    active = venvs.active_venv(os.environ)
    return Path(active) if active and not _objection(Path(active), project) else None


def is_of_project(venv: Path, project: Path, named: Path | None) -> bool:
    """Whether more speaks for that than its being active."""
    is_linked = any(map(is_environment, linked_prefixes(venv)))
    return _place(project, named)[1] or str(venv) == venvs.venv_in(str(project)) or is_linked


def no_venv(project: Path, named: Path | None, unread: InputError) -> InputError:
    """`unread` says why the project's files cannot stand in for one."""
    place, is_named = _place(project, named)
    cause = f"{place} is not one" if is_named else "it holds none, and none is active"
    if not is_named and (active := venvs.active_venv(os.environ)):
        cause = f"it holds none, and the active {active} {_objection(Path(active), project)}"
    hint = f"{unread.hint}; or name a venv with --venv"
    return InputError(f"{project} has no venv", cause=f"{cause}; {unread.cause}", hint=hint)


def place_for_venv(project: Path, named: Path | None) -> Path:
    place, _ = _place(project, named)
    if os.path.lexists(place) and not (place.is_dir() and not any(place.iterdir())):
        cause, hint = "something else is there", "move it away, or name another place with --venv"
        raise InputError(f"cannot make a venv at {place}", cause=cause, hint=hint)
    return place


def _place(project: Path, named: Path | None) -> tuple[Path, bool]:
    by_uv = os.environ.get("UV_PROJECT_ENVIRONMENT")
    return (named or project / (by_uv or ".venv")).resolve(), bool(named or by_uv)


def _objection(active: Path, project: Path) -> str | None:
    """Why an active environment is not this project's."""
    if _is_conda_base(active):
        return "is conda's base"
    if active.is_relative_to(project):
        return None
    if others := foreign_links(active, project):
        return f"is linked to {others[0]}"
    if any(map(is_environment, linked_prefixes(active))):
        return None  # An earlier sync of this project linked it.
    around = active.parent
    marks = (around / name for name in (LOCK, SETTINGS, ".git", *PROJECT_FILES))
    if not project.is_relative_to(around) and any(map(os.path.exists, marks)):
        return f"belongs to the project {around}"
    return None


def _is_conda_base(active: Path) -> bool:
    if not (active / "conda-meta").is_dir():
        return False
    root = os.environ.get("MAMBA_ROOT_PREFIX")
    if root and active == Path(root).resolve():
        return True
    return os.environ.get("CONDA_DEFAULT_ENV") == "base" or (active / "condabin").is_dir()


def foreign_links(venv: Path, project: Path) -> list[str]:
    """The environments that a venv is linked to, unless they are the project's or gone."""
    own = pointers(registry.home()).get(str(project))
    linked = sorted(filter(is_environment, linked_prefixes(venv)))
    return [prefix for prefix in linked if not own or real_prefix(prefix) != real_prefix(own)]
