"""Dotted numbers: drivers, CUDA releases, compute capabilities and glibc."""


def numbers(version: str) -> tuple[int, ...]:
    """Make "535.104.05" comparable. The text must have been validated where it was read."""
    return tuple(int(part) for part in version.split("."))


def major(version: str) -> int:
    return int(version.partition(".")[0])
