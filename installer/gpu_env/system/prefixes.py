"""Telling a prefix, and finding its files. `run` imports this module, so it must stay quick."""

import os

from gpu_env.model.prefix_paths import RECORD
from gpu_env.system.native import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path


def inside(prefix: "str | Path", path: str) -> str:
    """How programs reach one of a prefix's files."""
    return os.path.join(places.contents(str(prefix)), *path.split("/"))


def is_environment(prefix: str) -> bool:
    return os.path.isfile(inside(prefix, RECORD))


def generation_of(prefix: "Path") -> "Path":
    """The real folder that holds the prefix's files today."""
    return (prefix / inside(prefix.absolute(), RECORD)).resolve().parent
