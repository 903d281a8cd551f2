"""What a Python distribution's METADATA says about CUDA."""

import functools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpu_env.model.program import Distribution, Need
from gpu_env.programs import markers
from gpu_env.programs.markers import Platforms
from gpu_env.vendors.nvidia.components import (
    CUDA_MAJORS,
    CUDNN_MAJORS,
    WITH_LIBRARIES,
    component_of,
    usual_name,
)

# The mail parser is slow, and stops at a licence's unindented line. So it sees only these fields.
_WANTED = re.compile(
    r"\n(?:Name:|Version:|Requires-Dist:\s*(?:nvidia|cuda|torch)).*(?:\n[ \t].*)*", re.IGNORECASE
)
_LONGEST_FIELD = 500
_CUDA_IN_NAME = re.compile(r"[-_+]cu(?:da)?(1\d)(?:x|\d)?(?![a-z\d])")
TOOLKIT = "cuda-toolkit"
# A package that requires one of these has a way of its own to load NVIDIA's wheels.
_LOADERS = re.compile(rf"torch|cuda-pathfinder|{TOOLKIT}|nvidia-cu.*")
_MAJORS = range(30)


def read(text: str, platforms: Platforms) -> Distribution:
    """Whatever is missing or damaged is left out."""
    from packaging.metadata import parse_email  # Slow to import, and only Python needs it.

    headers = "\n" + text.partition("\n\n")[0]
    lines = (" ".join(field.split())[:_LONGEST_FIELD] for field in _WANTED.findall(headers))
    fields, repeated = parse_email("\n".join(lines))
    name = canonicalize_name(fields.get("name") or repeated.get("name", [""])[0])
    version = fields.get("version") or repeated.get("version", [""])[0]
    title = f"{name} {version}".strip()
    required = list(_requirements(fields.get("requires_dist", []), platforms))
    needs = [Need("runtime", f"{title} is built", majors)] if (majors := _majors(title)) else []
    needs += needs_of_requirements(title, required)
    pins = {project: requirement.specifier for project, requirement, certain in required if certain}
    return Distribution(
        name,
        version,
        needs=tuple(replace(need, owner=name) for need in needs),
        requires=pins,
        loads_nvidia_wheels=any(map(_LOADERS.fullmatch, pins)),
    )


def needs_of_requirements(title: str, every: Iterable[tuple[str, Requirement, bool]]) -> list[Need]:
    """Each item is a project, its requirement, and whether pip is sure to install it."""
    found = []
    for project, requirement, certain in every:
        versions = requirement.specifier
        if project == TOOLKIT:
            components = [usual_name(extra.lower()) for extra in sorted(requirement.extras)]
        else:
            components = [component_of(project)] if project.startswith("nvidia-") else []
        for component in filter(WITH_LIBRARIES.__contains__, components):
            is_cudnn = component == "cudnn" and project != TOOLKIT
            numbered = project == TOOLKIT or WITH_LIBRARIES[component].numbered_as_toolkit
            cuda = _likeliest_major(versions, CUDA_MAJORS) if numbered else None
            need = Need(
                component,
                f"{title} requires {project}{versions}",
                _majors(project) or ((cuda,) if cuda else ()),
                _likeliest_major(versions, CUDNN_MAJORS) if is_cudnn else None,
                installed_by_pip=certain,
                project=project,
                specifier=versions,
            )
            found.append(need)
    return found


@functools.cache
def allowed_majors(versions: SpecifierSet) -> tuple[int, ...]:
    """An allowed range starts at a major's first version, or at or just past a named one."""
    named = [
        found[0] for version in versions if (found := re.match(r"\d+(\.\d+)*", version.version))
    ]
    starts = [*map(str, _MAJORS), *named, *(f"{version}.0.0.0.1" for version in named)]
    return tuple(sorted({int(start.partition(".")[0]) for start in versions.filter(starts)}))


def lower_bound(versions: SpecifierSet) -> Version | None:
    bounds = []
    for version in versions:
        if version.operator in (">=", ">", "==", "~="):
            with suppress(InvalidVersion):
                bounds.append(Version(version.version.removesuffix(".*")))
    return max(bounds, default=None)


def _likeliest_major(versions: SpecifierSet, known: range) -> int | None:
    """A lower bound names what the program was built with. Without one, pip takes the newest."""
    allowed = allowed_majors(versions)
    if allowed and allowed[0] >= known[0]:
        return allowed[0]
    return allowed[-1] if allowed and allowed[-1] < known[-1] else None


def _requirements(
    lines: list[str], platforms: Platforms
) -> Iterator[tuple[str, Requirement, bool]]:
    """Each project that can apply on these platforms, and whether pip takes it with no extra."""
    for line in lines:
        try:
            requirement = Requirement(line)
        except (InvalidRequirement, RecursionError):
            continue  # Its binaries can still tell.
        certain = markers.holds(requirement.marker, platforms)
        if certain or markers.holds_with_an_extra(requirement.marker, platforms):
            yield canonicalize_name(requirement.name), requirement, certain


def _majors(name: str) -> tuple[int, ...]:
    return tuple(int(major) for major in _CUDA_IN_NAME.findall(name.lower())[:1])
