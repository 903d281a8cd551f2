"""Choosing the wheels of one kind for some hosts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from gpu_env.compat import COMPAT
from gpu_env.compat import rules as compat
from gpu_env.model.host import Gpu, Host
from gpu_env.model.manifest import Candidate, Manifest
from gpu_env.model.plan import Plan, Support, Wheel
from gpu_env.model.requirements import Requirements
from gpu_env.model.versions import highest
from gpu_env.resolver import fit, own_code, verdict
from gpu_env.vendors.nvidia import architectures, static
from gpu_env.vendors.nvidia.components import title_of


@dataclass(frozen=True)
class Attempt:
    """The best that one kind can do."""

    plan: Plan
    problems: tuple[str, ...] = ()
    """Why it does not fit, the root cause first."""
    absent: tuple[str, ...] = ()
    """The components for which it has no wheel."""

    @property
    def fits(self) -> bool:
        return not self.problems


def attempt(manifest: Manifest, hosts: Sequence[Host], requirements: Requirements) -> Attempt:
    platform = hosts[0].platform
    toolkit = Support(
        min_driver=manifest.min_driver.get(platform.partition("-")[0]),
        archs=architectures.served_by(manifest.archs),
    )
    offer = (
        _choose(manifest, COMPAT, hosts, requirements)[0]
        if COMPAT in requirements.components
        else None
    )
    newer = offer.wheel if offer else None
    problems = list(_kind_problems(manifest, toolkit, hosts, requirements, newer))
    chosen: dict[str, Candidate] = {}
    absent = []
    wanted = _wanted(manifest, requirements)
    for component in wanted:
        candidate, problem = _choose(manifest, component, hosts, requirements, newer)
        if problem:
            problems.append(problem)
        if candidate:
            chosen[component] = candidate
            wanted += [name for name in candidate.requires if name not in wanted]
            if static.STATIC in chosen:
                builds = _static_builds(manifest, platform, wanted)
                wanted += [name for name in builds if name not in wanted]
        else:
            absent.append(component)

    picked = [chosen[component] for component in manifest.components if component in chosen]
    limits = [toolkit, *map(_limits, picked)]
    support = _together(limits)
    if not support.archs and any(limit.archs for limit in limits):
        problems.append("no GPU is supported by all of these wheels")
    wheels = tuple(wheel for candidate in picked for wheel in candidate.wheels)
    plan = Plan(manifest.kind, manifest.family, manifest.cuda, platform, wheels, support)
    plan = replace(plan, usual=manifest.default)
    # The reasons above can name each candidate that was tried, but the verdict has the last word.
    return Attempt(plan, tuple(problems or verdict.unmet(plan, requirements, hosts)), tuple(absent))


def reach(manifest: Manifest, hosts: Sequence[Host], requirements: Requirements) -> tuple[str, ...]:
    """The GPUs for which some choice of the kind's wheels would fit these hosts."""
    alike = dict.fromkeys(replace(host, gpus=(), label="", warnings=()) for host in hosts)

    def fits(arch: str) -> bool:
        guessed = [replace(host, gpus=(Gpu(arch, arch),)) for host in alike]
        return attempt(manifest, guessed, requirements).fits

    return tuple(filter(fits, architectures.served_by(manifest.archs)))


def _kind_problems(
    manifest: Manifest,
    toolkit: Support,
    hosts: Sequence[Host],
    requirements: Requirements,
    newer: Wheel | None,
) -> Iterator[str]:
    yield from verdict.of_toolkit(manifest.kind, manifest.cuda, requirements)
    seen = [compat.as_seen(newer, manifest.cuda, host) for host in hosts]
    yield from own_code.problems(requirements.code, seen)
    if not manifest.candidates:
        return
    yield from (fit.on(host, hosts, host.unsupported) for host in hosts if host.unsupported)
    if not any(hosts[0].platform in candidate.platforms for candidate in manifest.candidates):
        yield f"{manifest.kind} has no wheels for {hosts[0].platform}"
    subject = f"CUDA {manifest.cuda}"
    if _obstacle(subject, Support(archs=toolkit.archs), None, hosts, None):
        # State the range that the user would get, where a wheel makes it less than the toolkit's.
        archs = _served(manifest, toolkit.archs, requirements)
        if archs and archs != toolkit.archs:
            subject, toolkit = f"{subject} with its libraries", replace(toolkit, archs=archs)
    if problem := _obstacle(subject, toolkit, manifest.cuda, hosts, newer):
        yield problem


def _served(
    manifest: Manifest, archs: tuple[str, ...], requirements: Requirements
) -> tuple[str, ...]:
    """Those of these GPUs for which each wanted component has some wheel."""
    served = set(archs)
    for component in _wanted(manifest, requirements):
        own = [c.only_archs or archs for c in manifest.candidates if c.wheel.component == component]
        served.intersection_update(chain.from_iterable(own) if own else archs)
    return architectures.in_order(served)


def _wanted(manifest: Manifest, requirements: Requirements) -> list[str]:
    default = manifest.default if requirements.with_default else ()
    optional = [name for name in requirements.optional if name in manifest.components]
    return list(dict.fromkeys([*default, *sorted(requirements.components), *optional]))


def _static_builds(manifest: Manifest, platform: str, wanted: Sequence[str]) -> list[str]:
    offered = {c.wheel.component for c in manifest.candidates if platform in c.platforms}
    gaps = static.gaps(wanted, manifest.default)
    return [static.BUILDS[library] for library in gaps if static.BUILDS[library] in offered]


def _choose(
    manifest: Manifest,
    component: str,
    hosts: Sequence[Host],
    requirements: Requirements,
    newer: Wheel | None = None,
) -> tuple[Candidate | None, str | None]:
    """The first candidate that fits; else the first of all, with why none fits."""
    cudnn = requirements.cudnn_major if component == "cudnn" else None
    offered = [
        candidate
        for candidate in manifest.candidates
        if candidate.wheel.component == component
        and (cudnn is None or candidate.wheel.version.startswith(f"{cudnn}."))
    ]
    candidates = [candidate for candidate in offered if hosts[0].platform in candidate.platforms]
    if not candidates:
        what = f"{title_of(component)} {cudnn}" if cudnn else title_of(component)
        where = f" for {hosts[0].platform}" if offered else ""
        return None, f"{manifest.kind} has no {what}{where}"
    reasons = []
    for candidate in candidates:
        subject = f"{title_of(component)} {candidate.wheel.version}"
        reason = (
            next(verdict.of_component(candidate.wheels, requirements), None)
            or _of_no_use(candidate.wheel, hosts)
            or _obstacle(subject, _limits(candidate), manifest.cuda, hosts, newer)
        )
        if reason is None:
            return candidate, None
        reasons.append(reason)
    return candidates[0], "; ".join(reasons)


def _of_no_use(wheel: Wheel, hosts: Sequence[Host]) -> str | None:
    """One host that can use compat is enough. The others keep their own drivers."""
    if wheel.component != COMPAT or not all(compat.barrier(wheel, host) for host in hosts):
        return None
    return fit.on(hosts[0], hosts, str(compat.barrier(wheel, hosts[0])))


def _obstacle(
    subject: str, support: Support, cuda: str | None, hosts: Sequence[Host], newer: Wheel | None
) -> str | None:
    for host in hosts:
        if reason := fit.obstacle(subject, support, cuda, host, newer):
            return fit.on(host, hosts, reason)
    return None


def _limits(candidate: Candidate) -> Support:
    glibc = highest(wheel.glibc for wheel in candidate.wheels)
    return Support(candidate.min_driver, candidate.only_archs, glibc)


def _together(limits: Sequence[Support]) -> Support:
    archs = [set(limit.archs) for limit in limits if limit.archs]
    return Support(
        min_driver=highest(limit.min_driver for limit in limits),
        archs=architectures.in_order(set.intersection(*archs)) if archs else (),
        glibc=highest(limit.glibc for limit in limits),
    )
