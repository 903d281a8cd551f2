"""Where venvs and conda environments are, and where they keep their packages.

`run` imports this module, so it must stay quick to import.
"""

import os

from gpu_env.system.native import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def is_venv(folder: str) -> bool:
    """A conda environment counts as one."""
    return any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


def site_folders(root: str) -> list[str]:
    """Each once, though venvs link lib64 to lib, and conda links python3.1 to python3.10."""
    found = filter(os.path.isdir, places.site_candidates(root))
    return sorted(set(map(os.path.realpath, found)))


def site_around(path: str) -> str | None:
    """The site folder that an absolute path is, or lies in."""
    return next((up for up in _upwards(path) if os.path.basename(up) in places.SITE_NAMES), None)


def venv_around(path: str) -> str | None:
    """The venv that an absolute path is, or lies in."""
    return next(filter(is_venv, _upwards(path)), None)


def active_venvs(environ: "Mapping[str, str]") -> list[str]:
    """A venv is activated on top of a conda environment, so it comes first."""
    named = (environ.get(variable) for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    return [os.path.realpath(root) for root in named if root and is_venv(root)]


def active_venv(environ: "Mapping[str, str]") -> str | None:
    return next(iter(active_venvs(environ)), None)


def venv_in(project: str, *, by_any_name: bool = True) -> str | None:
    """The venv that lies directly in a folder."""
    if is_venv(f"{project}/.venv"):
        return os.path.realpath(f"{project}/.venv")
    for name in _names_in(project) if by_any_name else []:
        if os.path.isfile(f"{project}/{name}/pyvenv.cfg"):
            return os.path.realpath(f"{project}/{name}")
    return None


def _upwards(path: str) -> list[str]:
    paths = [path]
    while (parent := os.path.dirname(paths[-1])) != paths[-1]:
        paths.append(parent)
    return paths


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
