"""Dotted numbers: drivers, CUDA releases, compute capabilities and glibc."""

from collections.abc import Iterable


def numbers(version: str) -> tuple[int, ...]:
    """Make "535.104.05" comparable. The text must have been validated where it was read."""
    return tuple(int(part) for part in version.split("."))


def highest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=numbers, default=None)


def major(version: str) -> int:
    return int(version.partition(".")[0])
