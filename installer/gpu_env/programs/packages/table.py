"""The rows of packages.toml."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli

FOLDER = Path(__file__).parent
Rows = Sequence[Mapping[str, Any]]
TORCH_LIBRARY = re.compile(r"lib(c10|torch)(_\w+)?\.so|(c10|torch)(_\w+)?\.dll")


@dataclass(frozen=True)
class Package:
    name: str
    title: str
    projects: Sequence[str]
    """Its builds for the GPU, by their names on the index."""
    names: Sequence[str] = ()
    """What else people call it."""
    name_is_taken: bool = False
    """Whether the row's own name is, on the index, a project for the CPU."""
    cpu_projects: Sequence[str] = ()
    cpu_is_base: bool = False
    """Whether the GPU's project is installed on top of the CPU's, and not in its stead."""
    cpu_users: Sequence[str] = ()
    """Packages that use its CPU build on purpose."""
    conda: str | None = None
    """The spec of conda-forge's build for the GPU."""
    since: str = "0"
    platforms: Sequence[str] = ("linux-x86_64", "linux-aarch64")
    gpu_on_windows: str = ">=0"
    """The versions whose builds for Windows use the GPU."""
    instead_on_windows: str | None = None
    """What to do, where that leaves out the newest."""
    modules: Sequence[str] = ()
    """Its entries in site-packages."""
    version_file: str | None = None
    """The file that states its CUDA."""
    cuda_from: str | None = None
    """The project whose major version decides its CUDA."""
    any_minor: bool = False
    """Whether its makers support it on older minors of CUDA than it was built with."""
    components: Sequence[str] = ()
    """What it opens, perhaps by names that it builds as it runs. cuDNN comes with the build."""
    tools: Sequence[str] = ()
    """What it compiles with."""
    own_wheels: str | None = None
    """A pattern for the extras that bring NVIDIA's wheels along, or "always"."""
    plug_ins: str | None = None
    """A pattern for the files that it loads only on request."""
    variants: str | None = None
    """A pattern for files of which it loads one. The group is a CUDA release, such as 126."""
    companions: Mapping[str, str] = field(default_factory=dict)
    """Projects that compute through it and come from the same index, each with its `since`."""
    usual_companions: Sequence[str] = ()
    """Those that an environment which cannot be seen is taken to have."""
    same_minor: Sequence[str] = ()
    """The companions that refuse to start beside another minor of CUDA than their own."""
    unstated_pins: Mapping[str, str] = field(default_factory=dict)
    """The versions that a companion's release takes of it, where its metadata does not say."""
    follows: str | None = None
    """The package whose CUDA it must share."""
    installed_as: str | None = None
    """The project that people install, which brings one of `projects`."""
    extra: str | None = None
    """The extra that brings its CUDA."""
    extra_installs: Rows = ({},)
    """The releases whose `extra` can be installed."""
    other_extras: Mapping[str, str] = field(default_factory=dict)
    """What each stands for. An empty one is for another device."""
    pip_options: Sequence[str] = ()
    built_with: Sequence[str] = ()
    """What must be in the venv before it compiles."""
    command: Sequence[str] = ()
    """What installs it, where pip does not."""
    note: str | None = None
    index: str | None = None
    known: Rows = ()
    gpus: Rows = ()
    elsewhere: Rows = ()

    @property
    def asked_as(self) -> str:
        """The name by which a requirement asks for any of its builds for the GPU."""
        return self.projects[0] if self.name_is_taken else self.name

    def brings_wheels(self, extras: Iterable[str]) -> bool:
        pattern = self.own_wheels
        return pattern == "always" or any(pattern and re.fullmatch(pattern, e) for e in extras)


@functools.cache
def _document() -> dict[str, Any]:
    return tomli.loads((FOLDER / "packages.toml").read_text(encoding="utf-8"))


@functools.cache
def packages() -> dict[str, Package]:
    return {
        name: Package(name, **{key.replace("-", "_"): value for key, value in row.items()})
        for name, row in _document()["packages"].items()
    }


def is_wrapper(project: str) -> bool:
    return project in _document()["wrappers"]


@functools.cache
def _by_project() -> dict[str, Package]:
    return {
        project: row
        for row in packages().values()
        for project in (row.name, *row.projects, *row.names, *row.cpu_projects, *row.companions)
    }


def package_named(project: str) -> Package | None:
    """`project` is a canonical name: of a build for the GPU or the CPU, or of a companion."""
    return _by_project().get(project)


@functools.cache
def _plug_ins() -> re.Pattern[str]:
    return re.compile("|".join(row.plug_ins for row in packages().values() if row.plug_ins))


def is_plug_in(path: str) -> bool:
    return _plug_ins().search(path) is not None
