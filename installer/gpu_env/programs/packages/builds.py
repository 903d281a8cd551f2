"""Each published build of a package: builds.toml, with what packages.toml adds."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import tomli
from packaging.version import InvalidVersion, Version

from gpu_env.model.program import Framework
from gpu_env.model.versions import major
from gpu_env.programs.packages.facts import gpu_code, is_among
from gpu_env.programs.packages.table import FOLDER, Package, Rows, packages

_ARM, _GLIBC_OF_ARM = "linux-aarch64", "2.28"


@dataclass(frozen=True)
class Build:
    package: Package
    project: str
    version: Version
    cuda: str
    """A release such as "12.6", or only a major."""
    cudnn: str | None = None
    """The oldest that it takes."""
    glibc: Mapping[str, str] = field(default_factory=dict)
    """The oldest, on each platform that has a wheel. Empty for a source distribution."""
    pythons: Sequence[int] = ()
    """The oldest and the newest minor of Python 3."""
    pin: str = ""
    """The versions that it takes of the package that it follows."""
    index_url: str | None = None

    @property
    def release(self) -> str:
        return self.cuda.replace(".", "")

    @property
    def label(self) -> str:
        return f"cu{self.release}" if self.index_url else ""

    def __str__(self) -> str:
        return f"{self.project} {self.version} for CUDA {self.cuda}"

    @property
    def archs(self) -> tuple[str, ...]:
        """The cubins of its x86-64 wheel. Empty where they are not known, or PTX serves more."""
        cubins, ptx = gpu_code(self.project, str(self.version), self.cuda, "linux-x86_64")
        return () if ptx else cubins


@functools.cache
def _generated() -> dict[str, Any]:
    return tomli.loads((FOLDER / "builds.toml").read_text(encoding="utf-8"))


def generated_rows(project: str) -> Rows:
    """Oldest first."""
    return list(_generated().get(project, ()))


@functools.cache
def builds_of(name: str) -> tuple[Build, ...]:
    """Newest first. Within a version, PyPI's comes first."""
    return tuple(sorted(_builds(packages()[name]), key=attrgetter("version"), reverse=True))


def _builds(package: Package) -> Iterator[Build]:
    for row in package.known:
        if "release" in row:
            version = Version(row["release"])
            yield Build(package, package.projects[0], version, row["cuda"], pin=row.get("pin", ""))
    for project in reversed(package.projects):
        for row in generated_rows(project):
            build = Build(package, project, **{**row, "version": Version(row["version"])})
            yield build
            if package.index:
                yield from _elsewhere(build)


def _elsewhere(build: Build) -> Iterator[Build]:
    """The package's own index has PyPI's build too, under a label."""
    rows = (row for row in build.package.elsewhere if is_among(build.version, row))
    row: Mapping[str, Any] = next(rows, {})
    for cuda in dict.fromkeys([build.cuda, *reversed(row.get("cuda", []))]):
        other = replace(build, cuda=cuda)
        if cuda != build.cuda and build.cudnn:
            # Its cuDNN is pinned too, but only that index says to what.
            other = replace(other, cudnn=str(major(build.cudnn)))
        if cuda in row.get("arm", ()):
            other = replace(other, glibc={_ARM: _GLIBC_OF_ARM, **build.glibc})
        yield replace(other, index_url=f"{build.package.index}/cu{other.release}")


def published(package: Package, project: str, version: str) -> Build | None:
    """PyPI's build of this version. None also where PyPI's serves several CUDA majors."""
    try:
        wanted = Version(Version(version).public)
    except InvalidVersion:
        return None
    found = [
        build
        for build in builds_of(package.name)
        if (build.project, build.version, build.index_url) == (project, wanted, None)
    ]
    return found[0] if len(found) == 1 else None


def installed_build(framework: Framework) -> Build | None:
    """None for one that the table lacks, such as conda's or a build for the CPU."""
    version, _, label = framework.distribution.version.partition("+")
    for build in builds_of(framework.name):
        if (str(build.version), build.label, build.cuda) == (version, label, framework.cuda):
            return build
    return None
