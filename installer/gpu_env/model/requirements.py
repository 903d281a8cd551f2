"""What an environment must hold. Programs, options and failures all come down to this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpu_env.model.binary import GpuCode, Symbol
from gpu_env.model.errors import NoFitError

if TYPE_CHECKING:
    from gpu_env.model.package_change import PackageChange


@dataclass(frozen=True)
class Bound:
    """The versions of a component, or of the whole toolkit, that something allows."""

    component: str | None
    versions: str
    """A version specifier, such as ">=9.3,<10"."""
    source: str


@dataclass(frozen=True)
class Requirements:
    """With nothing set, any environment that runs on the hosts will do."""

    cuda_major: int | None = None
    cudnn_major: int | None = None
    components: frozenset[str] = frozenset()
    libraries: frozenset[str] = frozenset()
    """Plain library names, such as "libcublas.so.11"."""
    symbols: tuple[Symbol, ...] = ()
    bounds: tuple[Bound, ...] = ()
    exact_pins: bool = False
    """Otherwise a pinned version also allows the later ones of its major."""
    kind: str | None = None
    with_default: bool = False
    """Whether the kind's default components are required too."""
    optional: tuple[str, ...] = ()
    """The components that a new plan gets, though an installed one may lack them."""
    code: tuple[GpuCode, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Hashed names, each with the plain name that it stands for."""
    swap: "PackageChange | None" = field(default=None, compare=False)
    """Would give the program's packages other builds."""
    python: int | None = None
    """The minor version of its Python 3."""
    notes: tuple[str, ...] = ()
    least: "Requirements | None" = None
    """What the program cannot run without, where these also hold what it can."""
    cuda_user: str = field(default="the program", compare=False)
    """What needs `cuda_major`, as a message names it."""


ANYTHING = Requirements()
WHOLE_KIND = Requirements(with_default=True)


class BuildsDoNotFit(NoFitError):
    """A program's packages do not fit the hosts or each other, and other builds of them may."""

    swap: "PackageChange | None" = None
