"""Fixes that install a part of the toolkit or a forward-compatibility driver, where one fits."""

import posixpath
from collections.abc import Sequence

from gpu_env.compat import COMPAT
from gpu_env.compat.rules import is_used
from gpu_env.doctor.diagnoses import environment_fixes
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.starting import start
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.host import Host
from gpu_env.model.prefix_paths import NVCC
from gpu_env.model.program import Program
from gpu_env.model.request import Choice
from gpu_env.model.steps import Steps
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.resolver.choose import resolve
from gpu_env.vendors.nvidia import toolkit_files

_INCLUDED_BY_HEADERS = ("include/cuda_runtime.h", "include/crt/host_config.h", "include/nv/target")


def compiler(evidence: Evidence, host: Host, cuda: str | None, extras: Sequence[str]) -> Steps:
    """With `cuda`, the nearest release of that major from it on; else the one for the driver.

    It also holds each file that the log lacks. For tools alone, no compiler is installed.
    """
    accepted = evidence.origin.accepted
    cuda = None if accepted else cuda
    paths = absent_files(evidence)
    is_for_tools = paths and all(path.startswith("bin/") for path in paths) and not extras
    near = cuda or (evidence.in_use.cuda if paths and evidence.in_use else None)
    wanted = numbers(near or host.cuda or "999")

    def distance(release: str) -> tuple[bool, int]:
        own = numbers(release)
        is_worse = own < wanted if near else own > wanted
        return is_worse, abs(_flat(own) - _flat(wanted))

    kinds = {kind.kind: kind.cuda for kind in evidence.catalog.values() if kind.cuda}
    kinds = {kind: own for kind, own in kinds.items() if not cuda or major(own) == major(cuda)}
    kinds = {kind: own for kind, own in kinds.items() if not accepted or own in accepted}
    wanted_text = listed(accepted, "or") or cuda
    cause = f"gpu-env has no kind for CUDA {wanted_text}"
    for kind in sorted(kinds, key=lambda kind: distance(kinds[kind])):
        holders = holders_in(kind, paths)
        if holders is None:
            cause = f"no kind that fits holds {listed(map(posixpath.basename, paths))}"
            continue
        more = [name for name in holders if name not in evidence.catalog[kind].default]
        components = more if is_for_tools and more else ["compiler", *extras, *more]
        components = list(dict.fromkeys(components))
        try:
            resolve(evidence.catalog, [host], Choice(kind, extras=tuple(components)))
        except GpuEnvError as refusal:
            cause = refusal.cause
        else:
            options = ["--kind", kind, "--with", ",".join(components)]
            name = environment_fixes.unused(evidence, f"{kind}-build")
            return environment_fixes.install_as(evidence, Program("", "log"), options, name)
    if wanted_text and not kinds:
        return environment_fixes.cannot(
            f"install CUDA {wanted_text} with NVIDIA's runfile or conda", cause
        )
    return environment_fixes.cannot("build against a CUDA that fits this host", cause)


def absent_files(evidence: Evidence) -> tuple[str, ...]:
    if not (log := evidence.log):
        return ()
    lacks_nvcc = any(message.meaning.causes == ("no-nvcc",) for message in log.messages)
    return (*log.absent, NVCC) if lacks_nvcc else log.absent


def holders_in(kind: str, paths: Sequence[str]) -> list[str] | None:
    """None where the kind lacks one of the files."""
    holders = [toolkit_files.holders(path).get(kind) for path in paths]
    return None if None in holders else list(dict.fromkeys(filter(None, holders)))


def in_the_one_in_use(evidence: Evidence, program: Program, cuda: str | None) -> Steps | None:
    """Add the components that hold a log's files, and run the build in that environment.

    `cuda` is the release or the major that the build needs.
    """
    plan, name = evidence.in_use, evidence.in_use_name
    holders = holders_in(plan.kind, absent_files(evidence)) if plan else None
    if not (plan and name and holders) or not f"{plan.cuda}.".startswith(
        f"{cuda}." if cuda else ""
    ):
        return None
    if any(path.startswith("include/") for path in absent_files(evidence)):
        more = (toolkit_files.holders(path).get(plan.kind) for path in _INCLUDED_BY_HEADERS)
        holders += filter(None, more)
    if not (lacking := [holder for holder in dict.fromkeys(holders) if not plan.wheel(holder)]):
        return start(evidence, program, name)
    options = ["--with", ",".join(lacking)]
    return environment_fixes.install_as(evidence, program, options, name)


def compat(evidence: Evidence, program: Program, cuda: str | None) -> Steps | None:
    """The newest forward-compatibility driver that serves this host, if it reaches `cuda`.

    With only a major or nothing to go by, it must reach the last release that could be meant.
    """
    kinds = {kind.kind: numbers(kind.cuda) for kind in evidence.catalog.values() if kind.cuda}
    floor = numbers(cuda or evidence.host.cuda or "0")
    if not (cuda and "." in cuda):
        is_own_major = floor[0] <= major(evidence.host.cuda or "0")
        releases = [release for release in kinds.values() if release[0] == floor[0]]
        floor = max(releases, default=floor) if is_own_major else floor
    for kind in sorted(kinds, key=kinds.__getitem__, reverse=True):
        if kinds[kind] >= floor and _starts(evidence, kind):
            name = environment_fixes.unused(evidence, f"{kind}-{COMPAT}")
            return environment_fixes.install_as(
                evidence, program, ["--kind", kind, "--only", COMPAT], name
            )
    return None


def _starts(evidence: Evidence, kind: str) -> bool:
    try:
        plan = resolve(evidence.catalog, [evidence.host], Choice(kind, only=(COMPAT,)))
    except GpuEnvError:
        return False
    return is_used(plan.wheel(COMPAT), plan.cuda, evidence.host)


def _flat(release: tuple[int, ...]) -> int:
    return release[0] * 100 + sum(release[1:2])
