"""What pip's and uv's settings have in common."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpu_env.fetch import urls
from gpu_env.model.errors import InputError
from gpu_env.system.files import read_text

PYPI = "https://pypi.org/simple"
_MAX_BYTES = 1_000_000
_MAX_SECONDS = 99_999


@dataclass(frozen=True)
class Location:
    """An index or a list of links, as it was written."""

    text: str
    base: Path = Path()
    """The folder that a relative path starts from."""
    flat: bool = False
    """One page or folder lists the files of every project."""
    origin: str = field(default="", compare=False)
    """The variable or the file that names it."""
    project_file: Path | None = field(default=None, compare=False)
    """That file, where it is a project's."""

    @property
    def url(self) -> str:
        text = self.text.strip()
        path = self.base / os.path.expanduser(text)
        is_url = "://" in text or text.startswith("file:")
        if not is_url and (self.flat or text.startswith(("/", "~")) or os.path.isdir(path)):
            return path.absolute().as_uri()
        if not urls.is_usable(text):
            raise InputError(
                f"cannot use the index {urls.shown(text)}",
                cause="it is neither a valid http, https or file URL nor a folder",
                hint=f"write it like {PYPI}, and %-escape any / # ? or @ in a password",
            )
        return text


@dataclass(frozen=True)
class ToolConfig:
    """What one tool would do, once its variables and files are weighed by its own rules."""

    default: list[Location] | None
    """What takes PyPI's place, which may be nothing. None leaves PyPI."""
    default_is_variable: bool
    extra: list[Location]
    find_links: list[Location]
    no_index: str | None
    """The setting that rules out every index, named for a message."""
    trusted_hosts: list[str]
    keyring: str | None
    timeout: float | None
    client_cert: str | None
    cert: str | None = None
    offline: str | None = None
    """The setting that rules out the network, named for a message."""
    proxies: Mapping[str, str] = field(default_factory=dict)
    no_proxy: tuple[str, ...] = ()
    proxy_variables: bool = True
    mentioned: Sequence[Location] = ()
    """Every source as it was written, also those that others replace."""
    project_file: Path | None = None
    project_hosts: tuple[str, ...] = ()
    """Those of `trusted_hosts` that only that file names."""
    has_project_proxy: bool = False


def is_true(text: str) -> bool:
    return text.strip().lower() in ("1", "y", "yes", "t", "true", "on")


def seconds(text: str) -> float | None:
    """None unless it is a number above zero."""
    if not re.fullmatch(r"[0-9]+(\.[0-9]*)?", text.strip()):
        return None
    return min(float(text), _MAX_SECONDS) or None


def read_if_there(path: Path) -> str:
    """A file that is absent, or that we may not read, holds no settings."""
    if os.path.isdir(path) or not os.access(path, os.R_OK):
        return ""
    return read_text(path, what="settings file", limit=_MAX_BYTES)


def unreadable(path: Path, cause: str) -> InputError:
    return InputError(f"cannot read the settings in {path}", cause=cause, hint="mend or move it")
