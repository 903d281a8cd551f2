"""The CUDA that a conda or pixi project should take. conda checks only the driver's major."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.host import PLATFORMS, Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.project import CondaNeeds
from gpu_env.model.versions import leading_numbers, major, numbers
from gpu_env.programs.declared.conda_specs import Spec, spec_of
from gpu_env.programs.packages.builds import Build, builds_of
from gpu_env.resolver import fit
from gpu_env.resolver.advice import Advice
from gpu_env.resolver.builds.judge import Judge
from gpu_env.vendors.nvidia import architectures, drivers
from gpu_env.vendors.nvidia.components import CUDNN_MAJORS
from gpu_env.vendors.nvidia.toolkits import WITHOUT_A_KIND

_TOOLKITS = ("cudatoolkit", "cuda-version", "pytorch-cuda", "cuda", "cuda-toolkit")
_OLDEST_KEPT = 12
_MINORS = range(50)
_TORCH = ("pytorch", "pytorch-gpu")
_FOR_CPU = ("cpuonly", "pytorch-cpu")
# As in py3.9_cuda11.6_cudnn8_0, cuda126_mkl_py312 and the glob *cuda12*.
_IN_BUILD = re.compile(r"cuda(9|1\d)\.?(\d)?")
_IN_CHANNEL = re.compile(r"label/cuda-(\d+)\.(\d)")

Toolkits = dict[str, tuple[str, ...]]
"""Each release of CUDA, oldest first, with the GPUs that it serves. None listed means unknown."""


@dataclass(frozen=True)
class _Pin:
    name: str
    spec: str
    releases: list[str]
    """Those of CUDA that it allows, oldest first. Empty where none is known."""
    wheels: Sequence[Build] = ()
    """PyTorch's own builds of the versions that it allows."""


def cuda_range(catalog: Catalog, hosts: Sequence[Host]) -> tuple[str, str]:
    """The oldest release that serves the GPUs, and the first that is too new. Raises NoFitError."""
    toolkits = _toolkits(catalog)
    fitting = _fitting(toolkits, hosts)
    return fitting[0].removesuffix(".0"), _after(fitting[-1], toolkits)


def _fitting(toolkits: Toolkits, hosts: Sequence[Host]) -> list[str]:
    fitting = [cuda for cuda in toolkits if not _objection(cuda, toolkits, hosts)]
    if not fitting:
        serving = (cuda for cuda in toolkits if not _unserved(cuda, toolkits, hosts))
        raise NoFitError(
            f"no release of CUDA fits {fit.named(hosts)}",
            cause=str(_objection(next(serving, max(toolkits, key=numbers)), toolkits, hosts)),
            hint="use a machine with a newer driver or GPU, or describe one kind of node at a time",
        )
    return fitting


def _after(cuda: str, toolkits: Toolkits) -> str:
    later = (other for other in toolkits if numbers(other) > numbers(cuda))
    return next(later, str(major(cuda) + 1)).removesuffix(".0")


def advise_conda(catalog: Catalog, hosts: Sequence[Host], needs: CondaNeeds) -> list[Advice]:
    """The project's own pins, and a `cuda-version` where they allow a misfit. Raises NoFitError."""
    toolkits = _toolkits(catalog)
    fitting = _fitting(toolkits, hosts)
    _check_system(needs, hosts)
    _check_cudnn(needs, hosts)
    pins = list(_pins(needs, list(toolkits)))
    judged = [pin for pin in pins if pin.releases]
    for pin in judged:
        if set(fitting).isdisjoint(pin.releases):
            raise _misfit(pin, fitting, toolkits, hosts, needs)
        _check_kernels(pin, catalog, hosts, needs)
    allowed = [cuda for cuda in toolkits if all(cuda in pin.releases for pin in judged)]
    good = [cuda for cuda in allowed if cuda in fitting]
    if not good:
        raise NoFitError(
            f"the pins of {needs.file} do not agree on a CUDA that fits {fit.named(hosts)}",
            cause="; ".join(f"{pin.spec} takes CUDA {_span(pin.releases)}" for pin in judged),
            hint=f"change them to one release, of CUDA {_span(fitting)}",
        )
    advice = []
    for pin in pins:
        if pin.releases:
            reason = f"{pin.spec} fits the driver and the GPUs, with CUDA {_span(good)}"
        else:
            reason = f"the CUDA of {pin.spec} is not known, so it was not judged"
        advice.append(Advice(pin.name, pin.spec, None, good[-1] if pin.releases else None, reason))
    if good != allowed and all(pin.releases or pin.name in _TORCH for pin in pins):
        # With no bound below, conda may fall back on packages that nobody keeps any more.
        newest = [cuda for cuda in good if pins or major(cuda) >= _OLDEST_KEPT] or good
        spec = f"cuda-version>={newest[0].removesuffix('.0')},<{_after(good[-1], toolkits)}"
        reason = f"CUDA {_span(newest)} fits the driver and the GPUs"
        advice.append(Advice("cuda-version", spec, None, good[-1], reason))
    return advice


def kept_on_cpu(needs: CondaNeeds) -> str | None:
    """The package that rules out PyTorch's builds for the GPU."""
    names = (_spec(text, needs).name for text in needs.specs)
    return next((name for name in names if name in _FOR_CPU), None)


def _toolkits(catalog: Catalog) -> Toolkits:
    """A release that has no kind serves what the one before it does."""
    compiled = {
        **WITHOUT_A_KIND,
        **{kind.cuda: kind.archs for kind in catalog.values() if kind.cuda},
    }
    toolkits: Toolkits = {}
    for cuda in sorted({*compiled, *drivers.cuda_releases()}, key=numbers):
        earlier = [known for known in compiled if numbers(known) <= numbers(cuda)]
        if earlier:
            toolkits[cuda] = architectures.served_by(compiled[max(earlier, key=numbers)])
    return toolkits


def _unserved(cuda: str, toolkits: Toolkits, hosts: Sequence[Host]) -> str | None:
    for host in hosts:
        for gpu in host.gpus:
            if gpu.arch and toolkits[cuda] and not architectures.includes(toolkits[cuda], gpu.arch):
                return fit.on(host, hosts, f"CUDA {cuda} has no code for {fit.gpu_name(gpu)}")
    return None


def _objection(cuda: str, toolkits: Toolkits, hosts: Sequence[Host]) -> str | None:
    for host in hosts:
        if fit.has_only_amd(host):
            return f"CUDA needs an NVIDIA GPU, and {host.label} has only AMD's"
        if host.cuda and not drivers.runs(host.cuda, cuda):
            too_new = f"CUDA {cuda} is too new for the driver, which supports {host.cuda}"
            return fit.on(host, hosts, too_new)
    return _unserved(cuda, toolkits, hosts)


def _check_system(needs: CondaNeeds, hosts: Sequence[Host]) -> None:
    """pixi refuses to run where the driver's `__cuda` is below this, even by a minor."""
    floor = leading_numbers(needs.system_cuda or "")[:2]
    for host in hosts:
        if host.cuda and numbers(host.cuda) < floor:
            raise NoFitError(
                f"system-requirements.cuda in {needs.file} does not fit {host.label}",
                cause=f"it asks for CUDA {needs.system_cuda}, and the driver supports {host.cuda}",
                hint=f'set it to "{host.cuda}" or lower, and lock again',
            )


def _check_cudnn(needs: CondaNeeds, hosts: Sequence[Host]) -> None:
    """A pin must allow a major that has code for each GPU."""
    specs = [_spec(text, needs) for text in needs.specs]
    archs = [(gpu, numbers(gpu.arch)) for host in hosts for gpu in host.gpus if gpu.arch]
    for spec, (gpu, arch) in product([spec for spec in specs if spec.name == "cudnn"], archs):
        first = architectures.first_major(architectures.FIRST_CUDNN_OF_GPU, arch)
        later = (
            f"{own}.{minor}" for own in range(first, CUDNN_MAJORS.stop + 1) for minor in _MINORS
        )
        if first and not any(map(spec.allows_release, later)):
            raise NoFitError(
                f"{spec.text} in {needs.file} does not fit {fit.named(hosts)}",
                cause=f"{fit.gpu_name(gpu)} needs cuDNN {first} or newer",
                hint=f"pin cudnn>={first}, with packages built for it",
            )


def _check_kernels(pin: _Pin, catalog: Catalog, hosts: Sequence[Host], needs: CondaNeeds) -> None:
    """A later CUDA gives an old PyTorch no kernels for a new GPU. Its wheels stand for conda's."""
    alike = [replace(host, platform=PLATFORMS[0], glibc=None) for host in hosts]
    judge = Judge(catalog, alike, None, has_index=True)
    if not pin.wheels or not all(map(judge.objection, pin.wheels)):
        return
    others = [build for build in builds_of("torch") if not judge.objection(build)]
    later = [build for build in others if build.version > pin.wheels[0].version]
    nearest = later[-1:] or others[:1]
    raise NoFitError(
        f"{pin.spec} in {needs.file} does not fit {fit.named(hosts)}",
        cause=str(judge.objection(pin.wheels[0])),
        hint=f"the nearest that fits is {nearest[0]}" if nearest else "use another GPU or driver",
    )


def _pins(needs: CondaNeeds, releases: Sequence[str]) -> Iterator[_Pin]:
    """Those that limit CUDA. A PyTorch for the CPU does not."""
    specs = [_spec(text, needs) for text in dict.fromkeys(needs.specs)]
    is_for_cpu = kept_on_cpu(needs)
    for spec in specs:
        name, build = spec.name, spec.build
        stated = _IN_BUILD.search(build) if name in _TORCH else _IN_CHANNEL.search(spec.channel)
        allowed, builds = list(releases), []
        if name in _TOOLKITS:
            allowed = [cuda for cuda in releases if spec.allows_release(cuda)]
        elif name not in _TORCH or is_for_cpu or "cpu" in build:
            continue
        elif not (stated and stated[2]):
            # conda's channels build each PyTorch for other minors than its wheels have.
            builds = [own for own in builds_of("torch") if spec.allows(str(own.version))]
            majors = {major(own.cuda) for own in builds}
            allowed = [cuda for cuda in releases if major(cuda) in majors]
        if stated:
            start = f"{stated[1]}.{stated[2] or ''}"
            allowed = [cuda for cuda in allowed if cuda.startswith(start)]
        yield _Pin(name, spec.text, allowed, builds)


def _spec(text: str, needs: CondaNeeds) -> Spec:
    try:
        return spec_of(text)
    except ValueError as error:
        cause, hint = f"conda does not read {text[:80]!r}", "write it as name=version=build"
        raise InputError(f"cannot use {needs.file}", cause=cause, hint=hint) from error


def _misfit(
    pin: _Pin, fitting: Sequence[str], toolkits: Toolkits, hosts: Sequence[Host], needs: CondaNeeds
) -> NoFitError:
    is_old = numbers(pin.releases[-1]) < numbers(fitting[0])
    closest, nearest = (pin.releases[-1], fitting[0]) if is_old else (pin.releases[0], fitting[-1])
    return NoFitError(
        f"{pin.spec} in {needs.file} does not fit {fit.named(hosts)}",
        cause=str(_objection(closest, toolkits, hosts)),
        hint=f"the nearest that fits is CUDA {nearest}: pin that, with packages built for it"
        + ", such as conda-forge's pytorch-gpu" * (pin.name == "pytorch-cuda"),
    )


def _span(releases: Sequence[str]) -> str:
    return releases[0] if len(releases) == 1 else f"{releases[0]} to {releases[-1]}"
