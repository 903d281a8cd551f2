"""The rows of signs.toml."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_env.doctor.messages.table import document


@dataclass(frozen=True)
class Sign:
    tag: str | None = None
    """A program, a system or a turn of the job, by which cures.toml chooses."""
    fact: str | None = None
    """Instead of a tag, the name of the version that each row reads."""
    modules: Sequence[str] = ()
    """Top-level Python packages, which show it by being in a traceback."""
    commands: Sequence[str] = ()
    """The names of its executables."""
    started_as: Sequence[str] = ()
    """A command in which `gpu-env exec` finds the program."""
    rows: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Row:
    pattern: str
    sample: str
    sign: Sign


@functools.cache
def signs() -> tuple[Sign, ...]:
    groups = document("signs.toml")["signs"]
    return tuple(Sign(**{k.replace("-", "_"): v for k, v in group.items()}) for group in groups)


@functools.cache
def rows() -> tuple[Row, ...]:
    return tuple(Row(pattern, sample, sign) for sign in signs() for pattern, sample in sign.rows)
