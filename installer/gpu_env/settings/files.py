"""Where the user's and the site's settings are, and reading a file of settings."""

import os
from pathlib import Path

import platformdirs

from gpu_env.model.errors import InputError
from gpu_env.model.systems import has
from gpu_env.model.table import Table
from gpu_env.system.documents import MAX_TOML_BYTES, MAX_TOML_ITEMS, check_size, parse_toml
from gpu_env.system.files import read_text
from gpu_env.system.projects import SETTINGS

ONE_FILE = "GPU_ENV_CONFIG"
_HINT = "mend the file; `gpu-env config` lists the settings"


def general_files() -> list[Path]:
    """The user's, then the site's. A relative folder would make any working folder a site."""
    if chosen := os.environ.get(ONE_FILE):
        return [Path(os.path.abspath(os.path.expanduser(chosen)))]
    user = platformdirs.user_config_dir("gpu-env", appauthor=False, roaming=True)
    if not os.path.isabs(user):
        user = os.path.expanduser("~/.config/gpu-env")
    site = platformdirs.site_config_dir("gpu-env", multipath=True).split(os.pathsep)
    site = site if has("a site") else []  # On Windows, any user can make that folder.
    return [Path(folder, SETTINGS) for folder in (user, *filter(os.path.isabs, site))]


def general_tables() -> dict[Path, Table]:
    is_named = bool(os.environ.get(ONE_FILE))
    return {path: read_file(path) for path in general_files() if is_named or os.path.exists(path)}


def read_file(path: Path) -> Table:
    table = parse(path, read_text(path, what="settings file", limit=MAX_TOML_BYTES))
    is_copied = list(table.data) == ["tool"]
    return table.table("tool").table("gpu-env") if is_copied else table


def parse(path: Path, text: str) -> Table:
    title = f"the settings in {path}"
    try:
        check_size(text)
        return Table(parse_toml(text), title, _HINT, MAX_TOML_ITEMS)
    except ValueError as error:
        raise InputError(f"cannot read {title}", cause=str(error), hint=_HINT) from error
