"""Explaining why no kind fits, by the smallest change that would make one fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from packaging.version import Version

from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Manifest
from gpu_env.model.requirements import ANYTHING, Requirements
from gpu_env.model.versions import major
from gpu_env.model.wording import listed
from gpu_env.resolver import bounds, fit, own_code
from gpu_env.resolver.wheels import Attempt, attempt
from gpu_env.vendors.nvidia import jetson

_APART = "install for each of them under its own --name"

# Each row forgets one more fact about the host. The first row under which a kind fits is to blame.
_SUSPECTS: tuple[tuple[Callable[[Host], Host], str], ...] = (
    (
        lambda host: replace(host, driver=None, cuda=None),
        "ask the admin for NVIDIA driver {driver} or newer; "
        "until then, `--kind opencl` can use the GPU through OpenCL",
    ),
    (
        lambda host: replace(host, glibc=None, unsupported=None),
        "use a machine or a container (Apptainer, Docker) that has an ordinary Linux "
        "with glibc {glibc} or newer",
    ),
    (
        lambda host: replace(host, gpus=()),
        "ask for less (see --only and --cudnn), or use this GPU through `--kind opencl`",
    ),
)


def no_driver(hosts: Sequence[Host], example: str) -> NoFitError:
    return NoFitError(
        f"cannot choose a kind for {fit.named(hosts)}",
        cause="no NVIDIA driver was found, and no other machine was described",
        hint="describe the GPU machine with `--for FILE` (its saved nvidia-smi output) or "
        f"`--driver VERSION --arch X.Y`; or name a kind, such as `--kind {example}`; "
        "or use `--kind cpu` to compute without a GPU",
    )


def check_one_platform(hosts: Sequence[Host]) -> None:
    first = hosts[0]
    for host in hosts:
        if host.platform != first.platform:
            raise NoFitError(
                f"no kind fits both {first.label} and {host.label}",
                cause=f"{first.label} is {first.platform}, and {host.label} is {host.platform}",
                hint=_APART,
            )


def no_kind(
    kinds: Sequence[Manifest], hosts: Sequence[Host], requirements: Requirements
) -> NoFitError:
    """`kinds` are the CUDA kinds, oldest first, and none of them fits all the hosts."""
    parts = _one_gpu_each(hosts)
    fitting = {part: [m for m in kinds if attempt(m, [part], requirements).fits] for part in parts}
    for part in parts:
        if not fitting[part]:
            return _alone(kinds, part, requirements)
    for pair in combinations(parts, 2):
        if not any(attempt(manifest, pair, requirements).fits for manifest in fitting[pair[0]]):
            first, second = pair
            runs = [f"{p.label} can run {listed((m.kind for m in fitting[p]), 'or')}" for p in pair]
            why = attempt(fitting[first][-1], pair, requirements).problems[0]
            return NoFitError(
                f"no kind fits both {first.label} and {second.label}",
                cause=f"{runs[0]}, and {runs[1]}; {why}",
                hint=_APART,
            )
    return NoFitError(
        f"no kind fits all of {fit.named(parts)}",
        cause="any two of these machines can share a kind, but no kind fits them all",
        hint="split them into groups, and install for each under its own --name",
    )


def _one_gpu_each(hosts: Sequence[Host]) -> list[Host]:
    """Two GPUs of one host can conflict as two hosts can. Of parts that are alike, keep one."""
    parts: dict[object, Host] = {}
    for host in hosts:
        where = f" in {host.label}" if len(hosts) > 1 else ""
        split = [replace(host, gpus=(gpu,), label=fit.gpu_name(gpu) + where) for gpu in host.gpus]
        for part in split if len({gpu.arch for gpu in host.gpus}) > 1 else [host]:
            archs = frozenset(gpu.arch for gpu in part.gpus)
            parts.setdefault((part.driver, part.cuda, part.glibc, part.unsupported, archs), part)
    return list(parts.values())


def _alone(kinds: Sequence[Manifest], host: Host, requirements: Requirements) -> NoFitError:
    message = f"no CUDA kind fits {host.label}"
    if host.unsupported == jetson.TOO_OLD:
        return NoFitError(message, cause=jetson.TOO_OLD, hint=jetson.CURE)
    if own := next(own_code.obstacles([c for c in requirements.code if c.certain], host), None):
        cure = "ask the admin for a newer NVIDIA driver, or " if own.id == own_code.DRIVER else ""
        return NoFitError(
            f"the program cannot run on {host.label}",
            cause=own.text,
            hint=f"{cure}use a build of the program for this {'GPU' if not cure else 'driver'}",
        )
    for forget, hint in _SUSPECTS:
        relaxed = forget(host)
        if rescued := [m for m in kinds if attempt(m, [relaxed], requirements).fits]:
            nearest = _nearest(rescued, host, requirements)
            support = nearest.plan.support
            return NoFitError(
                message,
                cause=nearest.problems[0],
                hint=hint.format(driver=support.min_driver, glibc=support.glibc),
            )
        host = relaxed
    right = [m for m in kinds if m.cuda and requirements.cuda_major in (None, major(m.cuda))]
    if right and (bound := _impossible_bound(right, requirements)):
        return NoFitError(
            message,
            cause=bound,
            hint="allow other versions, or add a kind that has them with --manifest",
        )
    if not right:
        return NoFitError(
            message,
            cause=f"{requirements.cuda_user} needs CUDA {requirements.cuda_major}, "
            "which no kind holds",
            hint="use a build of the program for another CUDA, or add a kind with --manifest",
        )
    return NoFitError(
        message,
        cause=_nearest(right, host, requirements).problems[0],
        hint="no one kind holds all that was asked for: ask for less, or make two environments",
    )


def _impossible_bound(kinds: Sequence[Manifest], requirements: Requirements) -> str | None:
    """Says which bounds on one component no version in any of these kinds meets."""
    wheels = [candidate.wheel for manifest in kinds for candidate in manifest.candidates]
    for component in dict.fromkeys(bound.component for bound in requirements.bounds):
        there = [wheel.version for wheel in wheels if wheel.component == component]
        there = there if component else [manifest.cuda or "0" for manifest in kinds]
        if there and all(bounds.broken(requirements, component, wheel) for wheel in there):
            sources = dict.fromkeys(
                b.source for b in requirements.bounds if b.component == component
            )
            versions = listed(sorted(set(there), key=Version))
            return f"{listed(sources)}; the kinds have {component or 'CUDA'} {versions}"
    return None


def _nearest(kinds: Sequence[Manifest], host: Host, requirements: Requirements) -> Attempt:
    """The kind with the least in its way: a wheel that misfits, else an absent one, else all."""
    running = [m for m in kinds if attempt(m, [host], ANYTHING).fits]
    attempts = (attempt(manifest, [host], requirements) for manifest in running or kinds)
    return min(attempts, key=lambda tried: (len(tried.absent), len(tried.problems)))
