"""Which files stand for a project's folder."""

import os
import re
from pathlib import Path

from gpu_env.model.errors import InputError
from gpu_env.model.wording import listed
from gpu_env.programs.declared import unread
from gpu_env.programs.declared.pixi import is_pixis
from gpu_env.programs.declared.pyproject import needs_a_build, pyproject_in
from gpu_env.programs.declared.uv_tables import Pyproject
from gpu_env.system.projects import LISTS, LOCKS

_SIMILAR = re.compile(
    r".*(req|constraint).*\.(txt|in)|.*(env|conda).*\.ya?ml|pylock\.(?!gpu).*\.toml"
)
_MAX_NAMED = 8


def project_files(folder: Path) -> list[Path]:
    """Empty where none does. Raises InputError for a pyproject.toml that cannot be read."""
    pyproject, locks, lists = pyproject_in(folder), among(folder, LOCKS), among(folder, LISTS)
    if pyproject is None or not describes_a_project(pyproject):
        return [*locks, *lists][:1]
    own = [pyproject.file, *locks[:1]]
    if needs_a_build(pyproject) and not locks:
        return [*own, *(file for file in lists[:1] if file.stem.lower() == "requirements")]
    if _has_dependencies(pyproject):
        return own
    # As after `uv init`, or where the dependencies are all optional.
    has_a_place = (
        pyproject.project.has("dependencies")
        or pyproject.project.has("optional-dependencies")
        or pyproject.document.has("dependency-groups")
    )
    return lists[:1] or (own if has_a_place or locks else [])


def among(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """In the order of the names, in any letter case."""
    found = {name.lower(): folder / name for name in sorted(_names_in(folder))}
    return [found[name] for name in names if name in found and os.path.isfile(found[name])]


def describes_a_project(pyproject: Pyproject) -> bool:
    """Otherwise it holds only the settings of tools."""
    document = pyproject.document
    has_tables = document.has("project") or pyproject.tool("poetry").has("dependencies")
    has_groups = document.has("dependency-groups")
    return has_tables or has_groups or _has_dependencies(pyproject)


def _has_dependencies(pyproject: Pyproject) -> bool:
    project = pyproject.project
    return bool(
        project.texts("dependencies")
        or "dependencies" in project.texts("dynamic")
        or set(pyproject.tool("poetry").table("dependencies").data) - {"python"}
        or pyproject.members
        or is_pixis(pyproject.tool("pixi"))
    )


def nothing_in(folder: Path) -> InputError:
    seen = []
    for name in sorted(_names_in(folder)):
        is_script = name.endswith((".py", ".sh", ".bat", ".ps1", ".ipynb")) and not name.startswith(
            ("setup", "install")
        )
        if name.lower() in ("requirements", "requirement", "reqs", "envs", "environments"):
            inner = sorted(_names_in(folder / name))
            seen += [f"{name}/{n}" for n in inner if n.endswith((".txt", ".in", ".yml", ".yaml"))]
        elif _SIMILAR.fullmatch(name.lower()):
            seen.append(name)
        elif unread.refusal(folder / name) and not is_script:
            seen.append(f"{name} (this form is not read)")
        elif name == "pyproject.toml":
            seen.append(f"{name} (which lists no dependencies)")
    if len(seen) > _MAX_NAMED:
        seen[_MAX_NAMED:] = [f"{len(seen) - _MAX_NAMED} more"]
    cause = "it has no pyproject.toml, lock, requirements.txt, environment.yml or pixi.toml"
    return InputError(
        f"cannot tell what {folder} requires",
        cause=f"it has only {listed(seen)}" if seen else cause,
        hint="name a file of requirements with -r FILE"
        + ("; a line `-e .` there installs setup.py" if (folder / "setup.py").is_file() else ""),
    )


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
