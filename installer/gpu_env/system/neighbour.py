"""Another process on this machine."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Neighbour:
    id: int
    name: str
    arguments: list[str]
    environ: dict[str, str]
    """As it started with."""
    folder: str
    mapped: set[str]
    opened: set[str]
    is_with_us: bool
    """Whether it started this process, or comes after it in a pipeline."""
