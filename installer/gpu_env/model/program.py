"""A user's program, and what the dynamic loader would do with it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from packaging.specifiers import SpecifierSet

from gpu_env.model.binary import GpuCode, Symbol
from gpu_env.model.prefix_paths import slashed
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS

SYSTEM_FOLDERS: tuple[str, ...] = {
    LINUX: ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"),
    WINDOWS: (slashed(os.environ.get("SYSTEMROOT", "C:/Windows")) + "/",),
}[SYSTEM]

Form = Literal["executable", "library", "folder", "wheel", "requirements", "log", "run", "host"]
"""What was inspected. A log, a watched run and the host's library path are read as programs too."""

Rule = Literal[
    "its path",
    "LD_PRELOAD",
    "RPATH",
    "LD_LIBRARY_PATH",
    "RUNPATH",
    "preload",
    "cache",
    "default",
    "its folder",
    "PATH",
]
"""Why a file answers. "preload" means that Python code or a sibling has loaded it by then."""

OWN_RULES = ("RPATH", "RUNPATH", "its folder")
"""Those by which a program finds what it came with."""

How = Literal["needed", "opened", "mentioned"]
"""In DT_NEEDED; known to be opened at run time; or only a string that may be."""


@dataclass(frozen=True)
class Copy:
    """A library file on disk."""

    path: str
    real: str
    size: int
    soname: str | None
    glibc: str | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]


@dataclass(frozen=True)
class UnreadableFile:
    path: str
    why: str

    def __str__(self) -> str:
        return f"{self.path} {self.why}"


@dataclass(frozen=True)
class Rival:
    """Another build of a library, which lost to the one that answers."""

    copy: Copy
    symbols: tuple[str, ...]
    """What the requester imports that this build has, and the winner lacks."""
    own: bool
    """Whether it came with the program."""


@dataclass(frozen=True)
class Dependency:
    """One file's request for one library."""

    name: str
    requester: str
    how: How = "needed"
    found: Copy | None = None
    rule: Rule | None = None
    obstacle: UnreadableFile | None = None
    """A file of this name that the loader cannot use. With `rule`, it stops the search."""
    rival: Rival | None = None
    has_twin: bool = False
    """Whether the same build lies in another place too, so that the choice does not matter."""


@dataclass(frozen=True)
class Unresolved:
    """A symbol or a symbol version that a file needs, and the library that answers lacks."""

    what: str
    requester: str
    link: Dependency | None
    """None where no one library should have had it."""
    better: Copy | None = None
    """A copy that has it, and lost."""


@dataclass(frozen=True)
class Load:
    """Everything that loading one file asks for, in the loader's order."""

    root: str
    links: tuple[Dependency, ...]
    executable: bool = False
    has_rpath: bool = False
    glibc: str | None = None
    foreign: str | None = None
    """The machine that it was built for, where that is not this one."""


@dataclass(frozen=True)
class Need:
    """One sign that a program uses a component."""

    component: str
    source: str
    """Such as "libfoo.so asks for libcublas.so.11"."""
    cuda_majors: tuple[int, ...] = ()
    cudnn_major: int | None = None
    library: str | None = None
    installed_by_pip: bool = False
    project: str | None = None
    """The project that a requirement names: the component's own, or "cuda-toolkit"."""
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    """The versions of that project which it allows."""
    owner: str | None = None
    """The installed project that says so."""
    package: str | None = None
    """The row of the package table that says so."""
    file: str | None = None
    """The binary that says so."""


@dataclass(frozen=True)
class Distribution:
    """A Python project that is installed, or that a requirements file asks for."""

    name: str
    version: str
    folder: str = ""
    """Its `.dist-info`."""
    modules: frozenset[str] = frozenset()
    """Its entries in site-packages, where it has to do with CUDA."""
    needs: tuple[Need, ...] = ()
    requires: Mapping[str, SpecifierSet] = field(default_factory=dict)
    """The projects that it pins among those that have to do with CUDA."""
    loads_nvidia_wheels: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


@dataclass(frozen=True)
class Framework:
    """A row of the package table, as a program has it."""

    name: str
    distribution: Distribution
    on_gpu: bool | None
    """False for a build that holds no CUDA, and None where that is unknown."""
    cuda: str | None = None
    """A release, or only a major."""
    cudnn: str | None = None
    archs: tuple[str, ...] = ()
    brings_wheels: bool = False
    """Whether pip will install NVIDIA's wheels with it. Only for one that is not yet installed."""


@dataclass(frozen=True)
class Program:
    path: str
    form: Form
    loads: tuple[Load, ...] = ()
    copies: tuple[Copy, ...] = ()
    """The GPU libraries in it, or in the Python environment around it."""
    hints: tuple[Need, ...] = ()
    """What its metadata says, and strings that name several versions of a library."""
    environment: str | None = None
    """The venv or conda environment that it is, or lies in."""
    site_dirs: tuple[str, ...] = ()
    linked: str | None = None
    """The prefix that `gpu-env link` tied that environment to."""
    packages: frozenset[str] = frozenset()
    """The top-level Python packages in it."""
    unreadable: tuple[UnreadableFile, ...] = ()
    command: str | None = None
    """What starts it, where that is known."""
    arguments: tuple[str, ...] = ()
    distributions: tuple[Distribution, ...] = ()
    frameworks: tuple[Framework, ...] = ()
    code: tuple[GpuCode, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    python: int | None = None
    """The minor version of its Python 3."""
    interpreter: str | None = None
    """That of its environment, where its files have been seen."""
    notes: tuple[str, ...] = ()
    """What was chosen for the user, or was not understood, in a project's files."""

    def links(self) -> Iterator[tuple[Load, Dependency]]:
        return ((load, link) for load in self.loads for link in load.links)

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.environment or self.path}/")
