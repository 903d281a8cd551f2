"""Which rows of the package table a venv holds, and which build of each."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

from gpu_env.model.program import Distribution, Framework
from gpu_env.model.systems import SYSTEM
from gpu_env.model.versions import major
from gpu_env.programs.packages.builds import published
from gpu_env.programs.packages.facts import labelled_cuda, stays_on_cpu
from gpu_env.programs.packages.table import Package, packages
from gpu_env.programs.python import head

_STATED = re.compile(r"""(?m)^cuda(?:_version)?\b[^=\n]*= *['"]?(\d+\.\d+)?""")


def frameworks_among(distributions: Sequence[Distribution]) -> list[Framework]:
    by_name = {distribution.name: distribution for distribution in distributions}
    found: dict[str, Framework] = {}
    for package in packages().values():
        if own := next(filter(None, map(by_name.get, package.projects)), None):
            found[package.name] = _identify(package, own, by_name, found)
        elif cpu := next(filter(None, map(by_name.get, package.cpu_projects)), None):
            found[package.name] = Framework(package.name, cpu, on_gpu=False)
    return list(found.values())


def _identify(
    package: Package,
    own: Distribution,
    installed: Mapping[str, Distribution],
    found: Mapping[str, Framework],
) -> Framework:
    if stays_on_cpu(package, own.version, SYSTEM):
        return Framework(package.name, own, False)
    if package.follows:
        leader = found.get(package.follows)
        return Framework(package.name, own, True, leader.cuda if leader else None)
    build = published(package, own.name, own.version)
    site_dir = os.path.dirname(own.folder)
    if stated := package.version_file and _STATED.search(
        head(f"{site_dir}/{package.version_file}")
    ):
        cuda = stated[1]
    elif labelled := labelled_cuda(own.version):
        cuda = labelled
    elif re.search(r"\+(cpu|rocm|xpu)", own.version):
        cuda = None
    else:
        decider = installed.get(package.cuda_from or "")
        named = {str(number) for need in own.needs for number in need.cuda_majors}
        guess = decider.version.partition(".")[0] if decider else build and build.cuda
        guess = named.pop() if len(named) == 1 else guess
        return _with_build(package, own, guess if guess and guess[0].isdigit() else None)
    return _with_build(package, own, cuda) if cuda else Framework(package.name, own, False)


def _with_build(package: Package, own: Distribution, cuda: str | None) -> Framework:
    build = published(package, own.name, own.version)
    is_alike = build and cuda and major(build.cuda) == major(cuda)
    return Framework(package.name, own, True, cuda, build.cudnn if build and is_alike else None)


def unused_variants(paths: Collection[str], frameworks: Sequence[Framework]) -> set[str]:
    """The files that a package holds for other CUDA releases than the one in use."""
    unused: set[str] = set()
    leaders = {framework.name: framework.cuda for framework in frameworks}
    for package in (row for row in packages().values() if row.variants):
        found = ((path, re.search(package.variants or "", path)) for path in paths)
        releases = {path: int(match[1][:4]) for path, match in found if match}
        cuda = leaders.get(package.follows or "")
        wanted = int(cuda.replace(".", "").ljust(3, "9")) if cuda else 9999
        earlier = [release for release in releases.values() if release <= wanted]
        taken = max(earlier, default=min(releases.values(), default=0))
        unused |= {path for path, release in releases.items() if release != taken}
    return unused
