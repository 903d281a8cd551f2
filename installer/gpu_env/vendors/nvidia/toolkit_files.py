"""Which component holds a header, a library or a tool. `nox -s files` writes the table.

A file goes by `include/nvml.h`, `-lcufft_static` or `bin/ncu`, in lower case. A folder two levels
under `include`, such as `include/cuda/std/`, stands for all that is in it.
"""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

TABLE = Path(__file__).with_suffix(".txt")
_LIBRARY = re.compile(r"lib/(?:stubs/)?lib([^/]+?)\.(?:a|so(?:\.[0-9.]+)?)")
_DEEPEST = 3


def entry_for(path: str) -> str | None:
    """The table's name for a path in a prefix, if a build could ask for it."""
    path = path.lower().replace("include/cccl/", "include/", 1)
    parts = path.split("/")
    if library := _LIBRARY.fullmatch(path):
        return f"-l{library[1]}"
    if parts[0] == "include":
        return "/".join(parts[:_DEEPEST]) + "/" * (len(parts) > _DEEPEST)
    return path if parts[0] == "bin" and len(parts) == 2 else None


def holders(path: str) -> Mapping[str, str]:
    """By kind, the smallest component that brings a path."""
    return _table().get(entry_for(path) or "", {})


@functools.cache
def _table() -> dict[str, dict[str, str]]:
    table: dict[str, dict[str, str]] = {}
    for section in TABLE.read_text(encoding="utf-8").split("\n[")[1:]:
        heading, _, entries = section.partition("]")
        component, *kinds = heading.split()
        for entry in entries.split():
            table.setdefault(entry, {}).update(dict.fromkeys(kinds, component))
    return table
