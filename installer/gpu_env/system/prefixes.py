"""Telling a prefix, and finding its files. `run` imports this module, so it must stay quick."""

import os

from gpu_env.model.prefix_paths import HIDDEN_SUFFIX, RECORD
from gpu_env.system.native import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path


def inside(prefix: "str | Path", path: str) -> str:
    """How programs reach one of a prefix's files."""
    return os.path.join(places.contents(str(prefix)), *path.split("/"))


def is_environment(prefix: str) -> bool:
    return os.path.isfile(inside(prefix, RECORD))


def signs_of_change(prefix: "str | Path") -> list[str]:
    """The files of which one changes with each install. Windows keeps an older record in place."""
    return [inside(prefix, RECORD), os.path.join(prefix, HIDDEN_SUFFIX, "current")]


def generation_of(prefix: "Path") -> "Path":
    """The real folder that holds the prefix's files today."""
    return (prefix / inside(prefix.absolute(), RECORD)).resolve().parent
