"""Fixes that install a compiler or a forward-compatibility driver, where one fits."""

from collections.abc import Sequence

from gpu_env.compat import COMPAT
from gpu_env.compat.rules import is_used
from gpu_env.doctor.diagnoses import environment_fixes
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.host import Host
from gpu_env.model.program import Program
from gpu_env.model.request import Choice
from gpu_env.model.steps import Steps
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.resolver.choose import resolve


def compiler(evidence: Evidence, host: Host, cuda: str | None, extras: Sequence[str]) -> Steps:
    """With `cuda`, the nearest release of that major from it on; else the one for the driver."""
    accepted = evidence.origin.accepted
    cuda = None if accepted else cuda
    components = ("compiler", *extras)
    wanted = numbers(cuda or host.cuda or "999")

    def distance(release: str) -> tuple[bool, int]:
        own = numbers(release)
        is_worse = own < wanted if cuda else own > wanted
        return is_worse, abs(_flat(own) - _flat(wanted))

    kinds = {kind.kind: kind.cuda for kind in evidence.catalog.values() if kind.cuda}
    kinds = {kind: own for kind, own in kinds.items() if not cuda or major(own) == major(cuda)}
    kinds = {kind: own for kind, own in kinds.items() if not accepted or own in accepted}
    wanted_text = listed(accepted, "or") or cuda
    cause = f"gpu-env has no kind for CUDA {wanted_text}"
    for kind in sorted(kinds, key=lambda kind: distance(kinds[kind])):
        try:
            resolve(evidence.catalog, [host], Choice(kind, extras=components))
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
