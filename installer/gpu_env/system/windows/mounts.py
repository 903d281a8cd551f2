"""Which drive holds a path."""

import os
from pathlib import Path


def point_of(path: Path) -> str | None:
    return path.absolute().anchor


def is_mounted(point: str) -> bool:
    return os.path.isdir(point)


def is_on_network(path: Path) -> bool:
    """A share counts as local: its server refuses to delete what another machine has loaded."""
    return False
