"""Which paths a package may hold."""

import posixpath
import re
from collections.abc import Iterable

from gpu_env.system.native import places

_NOT_PLAIN = re.compile(places.NOT_IN_A_MEMBER)
_DEPTH_LIMIT = 32
_PATH_LIMIT = 1024
_NAME_LIMIT = 255


def path_fault(path: str) -> str | None:
    """Why `path` could land outside its folder, or not be written at all."""
    parts = path.split("/")
    if path.startswith("/"):
        return "is an absolute path"
    if ".." in parts:
        return "climbs out of its folder with `..`"
    if "" in parts or "." in parts or _NOT_PLAIN.search(path) or not path.isprintable():
        return "is not a plain relative path"
    if len(parts) > _DEPTH_LIMIT:
        return f"is nested more than {_DEPTH_LIMIT} deep"
    if len(path.encode()) > _PATH_LIMIT or max(len(part.encode()) for part in parts) > _NAME_LIMIT:
        return "is too long"
    return None


def link_destination(path: str, target: str) -> str | None:
    """Where the link at `path` leads, from the archive's top. None where that is outside it."""
    destination = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    return destination if destination == "." or not path_fault(destination) else None


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above any of these paths."""
    nearest = {path.rpartition("/")[0] for path in paths} - {""}
    return nearest.union(*map(parents, nearest))
