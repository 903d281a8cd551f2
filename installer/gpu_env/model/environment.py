"""An installed environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpu_env.model.plan import Plan


@dataclass(frozen=True)
class File:
    sha256: str
    size: int
    executable: bool = False
    mtime_ns: int = 0
    """When we wrote it. Another time is a cheap sign that it has changed since."""


@dataclass(frozen=True)
class Environment:
    name: str
    prefix: Path
    """The stable, absolute path that users see."""
    plan: Plan
    files: Mapping[str, File]
    """Every regular file, by its path in the prefix."""
    owners: Mapping[str, str]
    """The component that each file came from. Files in `texts` have none."""
    texts: Mapping[str, str]
    """The contents of the files that we generated."""
    links: Mapping[str, str]
    """Every symbolic link, with its relative target."""
