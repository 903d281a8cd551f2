"""What the user asked for: one record per group of command-line options."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpu_env.model.host import Host

MOST_CONNECTIONS = 32
TORCH_INDEX = "https://download.pytorch.org/whl"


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
    _hosts: tuple[Host, ...] = field(default=(), compare=False, repr=False)

    def known_as(self, hosts: Sequence[Host]) -> "Target":
        """With the machines that it stands for, so that they are not asked or read again."""
        return replace(self, _hosts=tuple(hosts))


@dataclass(frozen=True)
class ProjectSettings:
    """What a project's file has put into a request, so that messages can name that file."""

    file: Path
    values: frozenset[object]
    """Its paths and its index."""
    has_manifest: bool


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
    is_from_settings: bool = field(default=False, compare=False)
    """Whether only settings, and no option, name the kind, the CUDA or the cuDNN."""
    from_project: ProjectSettings | None = field(default=None, compare=False)
    names_components: bool = field(default=True, compare=False)
    """False where settings have been read, and no option is `--only` or `--with`."""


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
    torch_index: str = TORCH_INDEX
    """The root of PyTorch's index or of a mirror, or "none"."""
    from_project: ProjectSettings | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Destination:
    """Where to install."""

    name: str | None = None
    prefix: Path | None = None
    replace: bool = False
    as_default: bool = True


@dataclass(frozen=True)
class PackageOptions:
    """What `sync` is to do about a project's packages."""

    listings: tuple[Path, ...] = ()
    extras: tuple[str, ...] = ()
    python: str | None = None
    in_any_venv: bool = False
    """Also in one that gpu-env did not make."""
    locked: bool = False
    upgrade: bool = False
    force: bool = False
