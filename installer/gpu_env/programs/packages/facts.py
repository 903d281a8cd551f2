"""What packages.toml says of a build, which need not be in builds.toml."""

import re
from collections.abc import Mapping
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpu_env.model.systems import WINDOWS
from gpu_env.programs.packages.table import Package, package_named


def gpu_code(
    project: str, version: str, cuda: str, platform: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The build's cubins and its PTX targets. Both are empty where they are not known."""
    package = _package_of(project)
    for row in package.gpus if package else ():
        is_meant = is_among(version, row) and is_among(cuda, row, "cuda")
        if is_meant and row.get("platform", platform) == platform:
            return tuple(row["archs"].split()), tuple(row.get("ptx", "").split())
    return (), ()


def known_cuda(project: str, version: str) -> tuple[str | None, str | None]:
    """The CUDA and the cuDNN of PyPI's build, for a release whose metadata names neither."""
    package = _package_of(project)
    is_pypis = "+" not in version
    for row in package.known if package and is_pypis else ():
        if "versions" in row and is_among(version, row):
            return row["cuda"], row.get("cudnn")
    return None, None


def stays_on_cpu(package: Package, version: str, system: str) -> bool:
    """Whether its build for this system has no CUDA, whatever that for Linux has."""
    return system == WINDOWS and not is_among(version, {"versions": package.gpu_on_windows})


def labelled_cuda(text: str) -> str | None:
    """The release in a version such as 2.6.0+cu124, or in a file that states one."""
    label = re.search(r"\+cu(\d{2})(\d)\b", text)
    return f"{label[1]}.{label[2]}" if label else None


def is_among(version: Version | str, row: Mapping[str, Any], key: str = "versions") -> bool:
    """A row that lacks the key holds for all. A pre-release counts as its release."""
    if key not in row:
        return True
    try:
        parsed = Version(str(version))
    except InvalidVersion:
        return False
    return (parsed.base_version if parsed.is_prerelease else parsed) in SpecifierSet(row[key])


def _package_of(project: str) -> Package | None:
    """None for a companion or a build for the CPU, whose versions and kernels are others."""
    name = canonicalize_name(project)
    package = package_named(name)
    if package and name in (*package.projects, *package.names):
        return package
    return None
