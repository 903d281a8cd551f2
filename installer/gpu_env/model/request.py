"""What the user asked for: one record per group of command-line options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpu_env.model.errors import NoFitError

MOST_CONNECTIONS = 32


@dataclass(frozen=True)
class Target:
    """The machine to install for. With nothing set, it is this host."""

    driver: str | None = None
    archs: tuple[str, ...] = ()
    platform: str | None = None
    glibc: str | None = None
    files: tuple[Path, ...] = ()
    gpus: tuple[str, ...] = ()
    """Names, such as "A100"."""


@dataclass(frozen=True)
class Choice:
    """Which kind, and which of its components."""

    kind: str = "auto"
    cudnn: int | str | None = None
    """A major, or the oldest version of one that will do, such as "9.3"."""
    only: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    binaries: tuple[Path, ...] = ()
    manifests: tuple[Path, ...] = ()
    force: bool = False
    cuda: str | None = None
    """A major, or a release."""


@dataclass(frozen=True)
class Sources:
    """Where wheels come from."""

    index_url: str | None = None
    wheelhouses: tuple[Path, ...] = ()
    adopt: tuple[Path, ...] = ()
    offline: bool = False
    connections: int = 12
    reuse: bool = True
    """Whether to take files that are on this machine already, without being asked."""
    programs: tuple[Path, ...] = ()
    """The venvs and the projects that the command is about."""


@dataclass(frozen=True)
class Bound:
    """The versions of a component, or of the whole toolkit, that something allows."""

    component: str | None
    versions: str
    """A version specifier, such as ">=9.3,<10"."""
    source: str


@dataclass(frozen=True)
class Code:
    """GPU code that a program brings, and that no environment can change."""

    source: str
    cuda: str | None = None
    """That of the runtime which it holds or brings."""
    cubins: tuple[str, ...] = ()
    """Compute capabilities, each with its suffix: "8.0", "9.0a" or "10.0f"."""
    ptx: tuple[str, ...] = ()
    ptx_cuda: str | None = None
    """The oldest CUDA whose driver can read its PTX."""
    certain: bool = True
    """False where the program may well never run it."""


@dataclass(frozen=True)
class Needs:
    """What the programs named by `--for-binary` ask for."""

    cuda_major: int | None = None
    cudnn_major: int | None = None
    components: frozenset[str] = frozenset()
    libraries: frozenset[str] = frozenset()
    """Plain library names, such as "libcublas.so.11"."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Hashed names, each with the plain name that it stands for."""
    bounds: tuple[Bound, ...] = ()
    code: tuple[Code, ...] = ()
    packages: Mapping[str, str] = field(default_factory=dict)
    """Its projects that have other builds, with their versions."""
    python: int | None = None
    """The minor version of its Python 3."""
    lean: bool = False
    """Whether `components` is all that is wanted, even where it is empty."""


class Conflict(NoFitError):
    """Programs need different majors."""

    needs: Needs
    """Holds their packages, of which other builds may agree."""


@dataclass(frozen=True)
class Destination:
    """Where to install."""

    name: str | None = None
    prefix: Path | None = None
    replace: bool = False
    as_default: bool = True
