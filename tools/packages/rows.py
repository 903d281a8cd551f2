"""What the wheels of each release of a project say about its CUDA."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from zipfile import ZipFile

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpu_env.model.versions import numbers
from gpu_env.programs import markers
from gpu_env.programs.metadata import lower_bound, read
from gpu_env.programs.packages.facts import is_among, labelled_cuda
from gpu_env.programs.packages.table import Package
from tools.manifests.index import Index, Published, open_remote

Row = dict[str, Any]
_NEWEST_PYTHON = 99
_X86 = "linux-x86_64"
_METADATA = r"[^/]+\.dist-info/METADATA"


def rows_of(index: Index, package: Package, project: str, followed: Sequence[Row]) -> list[Row]:
    """`followed` are the rows of the package that this one follows."""
    releases = _releases(index, package, project, package.since)
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda wheels: _release(package, wheels, followed), releases)
        return [row for rows in found for row in rows]


def companion_rows(index: Index, package: Package, project: str) -> list[Row]:
    """A release that does not say what it takes of the package is left out."""
    releases = _releases(index, package, project, package.companions[project])
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda wheels: _companion(package, project, wheels), releases)
        return [row for row in found if row["pin"]]


def _releases(index: Index, package: Package, project: str, since: str) -> list[list[Published]]:
    """The wheels of each, with those for x86-64 first."""
    releases: dict[Version, list[Published]] = defaultdict(list)
    for wheel in sorted(index.wheels(project), key=lambda w: _X86 not in w.named.platforms):
        if wheel.version >= Version(since) and _platforms(package, wheel):
            releases[wheel.version].append(wheel)
    return [releases[version] for version in sorted(releases)]


def _member(archive: ZipFile, pattern: str) -> str:
    paths = [name for name in archive.namelist() if re.fullmatch(pattern, name)]
    return archive.read(paths[0]).decode() if paths else ""


def _companion(package: Package, project: str, wheels: Sequence[Published]) -> Row:
    version = wheels[0].version
    with open_remote(wheels[0]) as archive:
        metadata = _member(archive, _METADATA)
        cuda = labelled_cuda(_member(archive, f"{project}/version.py"))
    pin = package.unstated_pins.get(f"{project}=={version}") or _pin(metadata, package.name)
    return {
        "version": str(version),
        "cuda": cuda,
        "pythons": _pythons(wheels, metadata),
        "pin": pin,
    }


def _platforms(package: Package, wheel: Published) -> list[str]:
    return [platform for platform in package.platforms if platform in wheel.named.platforms]


def _release(package: Package, wheels: Sequence[Published], followed: Sequence[Row]) -> list[Row]:
    sample = wheels[0]
    with open_remote(sample) as archive:
        names = archive.namelist()
        metadata = _member(archive, _METADATA)
    wants = read(metadata, markers.of_wheel(sample.filename)).needs
    pin = _pin(metadata, package.follows)
    # Only a package that brings its own runtime is tied to a minor release.
    runtimes = (w for w in wants if w.component == "runtime" and w.installed_by_pip)
    cudas = [low for want in runtimes if (low := _lowest(want.specifier))][:1]
    if package.variants:
        releases = (found[1] for name in names if (found := re.search(package.variants, name)))
        cudas = sorted({release[:2] for release in releases}, reverse=True)
    elif package.follows:
        pinned = [row["cuda"] for row in followed if row["version"] in SpecifierSet(pin)]
        cudas = pinned[-1:]
    majors = {str(number) for want in wants for number in want.cuda_majors}
    cudas = cudas or sorted(majors, reverse=True)
    cudnn = next((_lowest(want.specifier) for want in wants if want.component == "cudnn"), None)
    known: Mapping[str, Any] = next((r for r in package.known if is_among(sample.version, r)), {})
    common = {
        "cudnn": known.get("cudnn", cudnn),
        "glibc": _glibcs(package, wheels, metadata if cudas and not package.follows else None),
        "pythons": _pythons(wheels, metadata),
        "pin": pin,
    }
    cudas = [known["cuda"]] if known else cudas
    return [{"version": str(sample.version), "cuda": cuda, **common} for cuda in cudas]


def _lowest(versions: SpecifierSet) -> str | None:
    bound = lower_bound(versions)
    return ".".join(map(str, bound.release[:2])) if bound else None


def _pin(metadata: str, project: str | None) -> str:
    every = map(Requirement, parse_email(metadata)[0].get("requires_dist", []))
    return next((str(r.specifier) for r in every if canonicalize_name(r.name) == project), "")


def _glibcs(package: Package, wheels: Sequence[Published], metadata: str | None) -> dict[str, str]:
    """Given `metadata`, a wheel to which none of its CUDA requirements apply is for the CPU."""
    floors: dict[str, list[str]] = defaultdict(list)
    for wheel in wheels:
        if metadata and not read(metadata, markers.of_wheel(wheel.filename)).needs:
            continue
        for platform in _platforms(package, wheel):
            floors[platform].append(wheel.named.glibc or "2.17")
    return {platform: min(floors[platform], key=numbers) for platform in sorted(floors)[::-1]}


def _pythons(wheels: Sequence[Published], metadata: str) -> list[int]:
    minors = [int(m) for wheel in wheels for m in re.findall(r"-cp3(\d+)-cp3", wheel.filename)]
    allowed = SpecifierSet(parse_email(metadata)[0].get("requires_python", ""))
    minors = minors or [m for m in range(8, _NEWEST_PYTHON + 1) if f"3.{m}.9" in allowed]
    return [min(minors), max(minors)]
