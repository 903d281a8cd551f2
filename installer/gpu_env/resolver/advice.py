"""The newest build of each package that fits some hosts, and the commands that install it."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.steps import Run
from gpu_env.model.systems import WINDOWS, system_of
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.programs.packages.builds import Build
from gpu_env.programs.packages.companions import Companion
from gpu_env.programs.packages.facts import is_among
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.resolver import fit
from gpu_env.resolver.builds.asked import Asked, is_without_cuda, judgeable, labels_of
from gpu_env.resolver.builds.judge import Judge
from gpu_env.resolver.builds.search import Chosen, is_ahead, refusal, search
from gpu_env.vendors.nvidia.architectures import FIRST_CUDNN_WITHOUT_VOLTA, TURING

TORCH_INDEX = packages()["torch"].index
_LONGEST_REASON = 199


@dataclass(frozen=True)
class Advice:
    name: str
    requirement: str
    index_url: str | None
    cuda: str | None
    """None for a requirement that is passed through unchanged."""
    reason: str
    needs_compat: bool = False
    build: Build | None = None


def advise(
    catalog: Catalog,
    hosts: Sequence[Host],
    wanted: Sequence[Requirement],
    python: int | None = None,
    torch_index: str | None = TORCH_INDEX,
) -> list[Advice]:
    """`torch_index` is the root of PyTorch's index, or None to keep to PyPI. Raises NoFitError.

    Every requirement counts, so leave out those whose markers do not hold.
    """
    every = _judged(wanted, hosts)
    if every and _on_windows(hosts) and not torch_index:
        raise NoFitError(
            f"no build of PyTorch fits {fit.named(hosts)}",
            cause="on PyPI, each for Windows is for the CPU alone, and --torch-index is none",
            hint="leave that out, or name a mirror of PyTorch's index",
        )
    plain = Judge(catalog, as_on_linux(hosts), python, has_index=bool(torch_index))
    for judge in (plain, replace(plain, with_compat=not _on_windows(hosts))):
        if (chosen := search(every, judge)) is not None:
            advice = [_advice(asked, chosen, judge, torch_index) for asked in every.values()]
            if _on_windows(hosts):
                rest = [_unchanged(own, "", None) for own in _left_over(wanted, every)]
                return [*(for_windows(own, torch_index) for own in advice), *rest]
            pins = [pin for own in advice for pin in _cudnn_pin(own, judge)]
            label = _torch_label(wanted, chosen)
            rest = [_unchanged(own, label, torch_index) for own in _left_over(wanted, every)]
            return [*advice, *pins[:1], *rest]
    raise refusal(every, plain)


def unjudged(wanted: Sequence[Requirement], hosts: Sequence[Host] = ()) -> list[str]:
    """The requirements of which the table cannot tell whether they fit."""
    rest = _left_over(wanted, _judged(wanted, hosts))
    return [str(requirement) for requirement in rest if not _is_for_cpu(requirement)]


def _judged(wanted: Sequence[Requirement], hosts: Sequence[Host]) -> dict[str, Asked]:
    """The table has only builds for CUDA on Linux. PyTorch's index has the same for Windows."""
    if any(map(fit.has_only_amd, hosts)):
        return {}
    return judgeable(list(filter(_is_of_torch, wanted)) if _on_windows(hosts) else wanted)


def _on_windows(hosts: Sequence[Host]) -> bool:
    return any(system_of(host.platform) == WINDOWS for host in hosts)


def as_on_linux(hosts: Sequence[Host]) -> Sequence[Host]:
    if not _on_windows(hosts):
        return hosts
    return [replace(host, platform="linux-x86_64", glibc=None) for host in hosts]


def for_windows(advice: Advice, root: str | None) -> Advice:
    """PyPI's PyTorch for Windows has no CUDA, and no extra brings NVIDIA's wheels there."""
    line = Requirement(advice.requirement)
    plain = f"{line.name}{line.specifier}".partition("+")[0]
    if package_named(advice.name) is not packages()["torch"] or not advice.cuda:
        return replace(advice, requirement=plain)
    return replace(advice, requirement=plain, index_url=f"{root}/cu{advice.cuda.replace('.', '')}")


def _left_over(wanted: Sequence[Requirement], every: Mapping[str, Asked]) -> list[Requirement]:
    taken = {requirement for asked in every.values() for requirement in asked.requirements}
    return [requirement for requirement in dict.fromkeys(wanted) if requirement not in taken]


def _is_for_cpu(wanted: Requirement) -> bool:
    labels = labels_of(wanted)
    return is_without_cuda(wanted) and all(label.startswith("cpu") for label in labels)


def _index_of(label: str, root: str | None) -> str | None:
    return f"{root.rstrip('/')}/{label}" if root and label else None


def _is_of_torch(wanted: Requirement) -> bool:
    return package_named(canonicalize_name(wanted.name)) is packages()["torch"] and not wanted.url


def _torch_label(wanted: Sequence[Requirement], chosen: Chosen) -> str:
    """PyTorch's companions come from the same folder of its index, even unjudged."""
    if isinstance(torch := chosen.get("torch"), Build):
        return torch.label
    return next((label for own in filter(_is_of_torch, wanted) for label in labels_of(own)), "")


def _unchanged(wanted: Requirement, torch_label: str, root: str | None) -> Advice:
    name, label = canonicalize_name(wanted.name), next(iter(labels_of(wanted)), torch_label)
    index_url = _index_of(label, root) if _is_of_torch(wanted) else None
    verdict = "uses no CUDA" if _is_for_cpu(wanted) else "is not in the built-in table"
    return Advice(name, str(wanted), index_url, None, f"{name} {verdict}, and is left as it is")


def _advice(asked: Asked, chosen: Chosen, judge: Judge, root: str | None) -> Advice:
    own, leader = chosen[asked.name], chosen[asked.leader or asked.name]
    assert isinstance(leader, Build)
    needs_compat = judge.with_compat and bool(replace(judge, with_compat=False).objection(leader))
    if isinstance(own, Companion):
        reason = f"{own.project} {own.version} goes with {leader}"
        requirement = own.requirement(leader, asked.extras)
        index_url = _index_of(leader.label, root)
        return Advice(asked.name, requirement, index_url, leader.cuda, reason, needs_compat)

    package, extras = own.package, _extras(asked, own, judge.python)
    project = package.installed_as or own.project
    requirement = f"{project}[{','.join(extras)}]" if extras else project
    requirement += f"=={own.version}+{own.label}" if own.label else f"=={own.version}"
    notes = []
    if package.note:
        notes.append(package.note.format(cuda=leader.cuda))
    if package.extra in asked.extras.difference(extras):
        notes.append(f"[{package.extra}] does not install here")
    if any(canonicalize_name(r.name) == f"{project}-gpu" for r in asked.requirements):
        notes.append(f"{project} replaces {project}-gpu")
    if needs_compat:
        notes.append("start programs with `gpu-env exec --with compat`")
    elif not package.brings_wheels(extras):
        notes.append(f"`gpu-env exec` supplies its CUDA {major(own.cuda)}")
    elif own is leader and is_ahead(own, judge.hosts):
        notes.append(f"CUDA {own.cuda} runs by minor-version compatibility")
    ending = "".join(f"; {note}" for note in notes)
    why = textwrap.shorten(_why(asked, chosen, judge), _LONGEST_REASON - len(ending))
    index_url = _index_of(own.label, root)
    return Advice(asked.name, requirement, index_url, leader.cuda, why + ending, needs_compat, own)


def _extras(asked: Asked, build: Build, python: int | None) -> list[str]:
    """The user's, with the one that brings CUDA where it installs and they chose no other."""
    package, extras = build.package, asked.extras
    if not package.extra or any(extra.startswith("cu") for extra in extras):
        return sorted(extras)
    extra = package.extra.format(major=major(build.cuda))
    rows = (row for row in package.extra_installs if is_among(build.version, row))
    limits = (row.get("newest-python") for row in rows)
    if any(not limit or (python and python <= limit) for limit in limits):
        return sorted(extras | {extra})
    return sorted(extras - {extra})


def _why(asked: Asked, chosen: Chosen, judge: Judge) -> str:
    own, newest = chosen[asked.name], asked.builds()[0]
    if any(build.version > own.version and not judge.objection(build) for build in asked.builds()):
        others = listed(name for name in chosen if name != asked.name)
        return f"{own} is the newest that goes with {others}"
    is_same_wheel = (newest.project, newest.version) == (own.project, own.version) and asked.leader
    objection = None if is_same_wheel else judge.objection(newest)
    if objection:
        return f"{objection}, so using {own.version} for CUDA {own.cuda}"
    return f"{own} fits {fit.named(judge.hosts)}"


def _cudnn_pin(advice: Advice, judge: Judge) -> Iterator[Advice]:
    """Left to itself, pip takes the newest cuDNN, which has dropped the older GPUs."""
    build = advice.build
    if not (build and build.package.brings_wheels(Requirement(advice.requirement).extras)):
        return
    archs = (gpu.arch for host in judge.hosts for gpu in host.gpus if gpu.arch)
    tried = judge.toolkit(build)
    cudnn = tried.plan.wheel("cudnn") if tried else None
    is_old = any(numbers(arch) < TURING for arch in archs)
    if cudnn and is_old and major(cudnn.version) >= FIRST_CUDNN_WITHOUT_VOLTA[0]:
        reason = f"releases of cuDNN after {cudnn.version} do not run on this GPU"
        yield Advice(cudnn.name, f"{cudnn.name}<={cudnn.version}", None, advice.cuda, reason)


def commands(advice: Sequence[Advice], install: Sequence[str]) -> list[Run]:
    """`install` starts each, as `pip install` does. What builds comes after what it needs."""
    indexed: dict[str, list[str]] = defaultdict(list)
    plain: list[str] = []
    last = []
    for own in advice:
        package = package_named(own.name)
        if package and package.command:
            if own.build:
                values = {"cuda": own.cuda, "version": own.build.version}
                last.append(Run(tuple(word.format(**values) for word in package.command)))
        elif package and package.pip_options:
            plain += package.built_with
            last.append(Run((*install, own.requirement, *package.pip_options)))
        elif own.index_url:
            indexed[own.index_url].append(own.requirement)
        else:
            plain.append(own.requirement)
    if any(own.cuda is None and not own.index_url for own in advice):
        # What was not judged may ask for another PyTorch. Then pip must refuse, and not swap it.
        plain += [requirement for group in indexed.values() for requirement in group]
    lines = [[*group, "--index-url", url] for url, group in indexed.items()]
    lines += [list(dict.fromkeys(plain))] if plain else []
    return [*(Run((*install, *line)) for line in lines), *last]
