"""What `advise` answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpu_env.model.host import Host
from gpu_env.model.steps import Run
from gpu_env.packages.pins import Pin


@dataclass(frozen=True)
class Advised:
    pins: Sequence[Pin] = ()
    commands: Mapping[str, Sequence[Run]] = field(default_factory=dict)
    """By tool."""
    resolved: Mapping[str, str] = field(default_factory=dict)
    """Each package's version. Empty where no index was asked."""
    unjudged: Mapping[str, str] = field(default_factory=dict)
    """Each package, with why."""
    python: int | None = None
    is_other_python: bool = False
    """Whether the usual one would not do."""
    limits: Sequence[str] = ()
    """The machine, as constraints."""
    hosts: Sequence[Host] = ()
    is_for_conda: bool = False
    """Whether the pins are conda's specs."""
