"""Fixes that install or repair an environment for a program, and then start the program."""

import itertools
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gpu_env.compat import COMPAT
from gpu_env.doctor.diagnoses import circumstances
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.starting import start, through_exec
from gpu_env.model.errors import GpuEnvError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.plan import Plan
from gpu_env.model.prefix_paths import ACTIVE, is_inside
from gpu_env.model.program import Dependency, Need, Program
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Bound, Requirements
from gpu_env.model.steps import Run, Steps, ours, say
from gpu_env.model.versions import major, numbers
from gpu_env.programs import needs as signs
from gpu_env.programs.requirements import from_needs, requirements_of
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.options import with_options
from gpu_env.resolver.ranking import best_installed
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import CUDA_MAJORS

NO_DEFAULT = "--no-default"
"""An environment that is made for one program must not change what the others get."""


def cannot(instead: str, why: str | None = None) -> Steps:
    """Nothing of ours cures it, so say what does."""
    since = f", since {why}; " if why else ": "
    return say(f"nothing here can mend this{since}{instead}")


def fitting(catalog: Catalog, host: Host, needs: Requirements) -> Plan:
    """The plan that `install` would make; with no driver, the newest that can run here."""
    if host.driver or host.cuda:
        return resolve(catalog, [host], Choice(), needs)
    kinds = [manifest for manifest in catalog.values() if manifest.cuda]
    refusals = []
    for manifest in sorted(kinds, key=lambda kind: numbers(kind.cuda or "0"), reverse=True):
        try:
            return resolve(catalog, [host], Choice(kind=manifest.kind), needs)
        except NoFitError as refusal:
            refusals.append(refusal)
    raise refusals[-1]


def install(
    evidence: Evidence, program: Program, links: Sequence[Dependency], options: Sequence[str] = ()
) -> Steps:
    """Install what a program lacks, and start it. `links` are the requests that failed."""
    needs, is_whole = _needs(program, links)
    if releases := tuple(filter(None, map(_release, links))):
        needs, is_whole = replace(needs, bounds=(*needs.bounds, *releases)), False
    asked = Choice(extras=tuple(options[1:2]) if "--with" in options else ())
    way = _clear_the_way(links)
    if by_exec := through_exec(evidence, program, with_options(evidence.catalog, asked, needs)):
        return way + by_exec
    if not is_whole:
        needs = _with_what_is_in_use(evidence, _with_what_is_stated(evidence, needs))
    if name := _serving(evidence, with_options(evidence.catalog, asked, needs), links, is_whole):
        return way + start(evidence, program, name)
    host = evidence.target
    try:
        plan = fitting(evidence.catalog, host, needs)
    except GpuEnvError as refusal:
        beyond = _beyond_the_driver(evidence, program, needs)
        return beyond or cannot(_another_build(evidence, needs), refusal.cause)
    if is_whole:
        choice = ["--for-binary", program.path]
        choice += (
            [] if host == evidence.host and (host.driver or host.cuda) else ["--kind", plan.kind]
        )
        name = f"{_short_name(program)}-{plan.kind}"
    else:
        # One failure says little about the rest, so these get the kind's whole default set.
        choice = _whole_kind(plan, needs)
        cudnn = f"-cudnn{needs.cudnn_major}" if needs.cudnn_major else ""
        name = unused(evidence, plan.kind + cudnn)
    return way + install_as(evidence, program, [*choice, *options], name)


def install_as(evidence: Evidence, program: Program, options: Sequence[str], name: str) -> Steps:
    return ours("install", *options, "--name", name, NO_DEFAULT) + start(evidence, program, name)


def _another_build(evidence: Evidence, needs: Requirements) -> str:
    """What cures a program that no kind serves here."""
    cuda, wanted = evidence.target.cuda, needs.cuda_major
    if wanted and cuda and wanted > major(cuda):
        return f"use the program's build for CUDA {major(cuda)}, or have the driver updated"
    names = " ".join(circumstances.packages_of(evidence)[:1]) or "PACKAGE"
    newer = f"use a build of the program that fits this GPU (`gpu-env advise {names}` names one)"
    if wanted and wanted < min(CUDA_MAJORS):
        return f"install CUDA {wanted} with conda's `cudatoolkit`, or {newer}"
    return newer


def _with_what_is_stated(evidence: Evidence, needs: Requirements) -> Requirements:
    """A name such as libcudnn.so says little, and the log may say which CUDA the program has."""
    cuda = circumstances.built_for(evidence)
    if cuda and needs.cuda_major in (None, major(cuda)):
        fuller = replace(needs, cuda_major=major(cuda))
        if "." in cuda:
            floor = Bound(None, f">={cuda}", f"the program is built for CUDA {cuda}")
            with suppress(GpuEnvError):
                bounded = replace(fuller, bounds=(*needs.bounds, floor))
                fitting(evidence.catalog, evidence.target, bounded)
                fuller = bounded
        named = (sonames.parse(name) for name in needs.libraries)
        if all(
            library and major(cuda) in (library.cuda_majors or [major(cuda)]) for library in named
        ):
            needs = fuller
    cudnn = evidence.origin.facts.get("cudnn")
    if cudnn and "cudnn" in needs.components and not needs.cudnn_major:
        return replace(needs, cudnn_major=major(cudnn))
    return needs


def _whole_kind(plan: Plan, needs: Requirements, *more: str) -> list[str]:
    """The options for a kind's default components, and for what else is needed."""
    extras = [*sorted(needs.components.difference(plan.usual)), *more]
    cudnn = ["--cudnn", str(needs.cudnn_major)] if needs.cudnn_major else []
    return ["--kind", plan.kind, *cudnn, *(["--with", ",".join(extras)] if extras else [])]


def _serving(
    evidence: Evidence, needs: Requirements, links: Sequence[Dependency], is_whole: bool
) -> str | None:
    """An environment that is there already, such as the site's, and is not the one at fault."""
    blamed = [file.path for link in links if (file := link.found or link.obstacle)]
    in_use = {evidence.environ.get(ACTIVE), *(program.linked for program in evidence.programs)}
    others = {}
    for name, plan in evidence.plans.items():
        prefix = evidence.environments[name]
        is_at_fault = any(is_inside(path, prefix) for path in filter(None, (*in_use, *blamed)))
        # Where one failure is all that is known, a small environment would fail at the next.
        is_enough = is_whole or {wheel.component for wheel in plan.wheels} >= set(plan.usual)
        if is_enough and not is_at_fault and needs.aliases.keys() <= plan.aliases.keys():
            others[name] = plan
    return best_installed(others, needs, [evidence.target])


def _release(link: Dependency) -> Bound | None:
    """A name such as libnvrtc-builtins.so.11.1 is in one release alone."""
    library = sonames.parse(link.name)
    if not (library and library.is_of_one_release):
        return None
    release = ".".join(map(str, library.version))
    return Bound(library.component, f"=={release}.*", f"{link.name} is of CUDA {release}")


def _beyond_the_driver(evidence: Evidence, program: Program, needs: Requirements) -> Steps | None:
    """Where only the driver is in the way, and the forward-compatibility one can replace it."""
    try:
        plan = resolve(evidence.catalog, [evidence.host], Choice(extras=(COMPAT,)), needs)
    except GpuEnvError:
        return None
    name = unused(evidence, f"{plan.kind}-{COMPAT}")
    return install_as(evidence, program, _whole_kind(plan, needs, COMPAT), name)


def repair(evidence: Evidence, program: Program, name: str) -> Steps:
    return ours("verify", "--repair", "--env", name) + start(evidence, program, name)


def _needs(program: Program, links: Sequence[Dependency]) -> tuple[Requirements, bool]:
    """Also says whether `--for-binary` would find the same."""
    needs = list(signs.agreeing(signs.of_links(links)))
    if program.form not in ("log", "run", "host"):
        # It may need nothing, or no one kind may serve all of it.
        with suppress(GpuEnvError):
            whole = requirements_of([program], whole=True)
            if all(_serves(whole, need) for need in needs):
                return whole, True
    return from_needs(needs), False


def _serves(requirements: Requirements, need: Need) -> bool:
    return (
        need.component in requirements.components
        and need.cudnn_major in (None, requirements.cudnn_major)
        and (not need.cuda_majors or requirements.cuda_major in (None, *need.cuda_majors))
    )


def _with_what_is_in_use(evidence: Evidence, needs: Requirements) -> Requirements:
    """A fix leaves the environment in use, so the new one should give all that it gave."""
    old = evidence.in_use
    if not (old and old.cuda) or needs.cuda_major not in (None, major(old.cuda)):
        return needs
    cudnn = old.wheel("cudnn")
    both = replace(
        needs,
        cuda_major=major(old.cuda),
        cudnn_major=needs.cudnn_major or (major(cudnn.version) if cudnn else None),
        components=needs.components | {wheel.component for wheel in old.wheels},
    )
    with suppress(GpuEnvError):
        fitting(evidence.catalog, evidence.target, both)
        return both
    return needs


def unused(evidence: Evidence, name: str) -> str:
    """`install` refuses a name whose environment would lose or change a component."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in evidence.environments)


def _short_name(program: Program) -> str:
    words = re.findall(r"[a-z0-9]+", os.path.basename(program.path).lower())
    return words[0][:24] if words else "program"


def _clear_the_way(links: Sequence[Dependency]) -> Steps:
    """A bad file on an RPATH would beat ours."""
    bad = (link.found or link.obstacle for link in links if link.rule == "RPATH")
    paths = dict.fromkeys(file.path for file in bad if file)
    return tuple(Run(("mv", path, f"{path}.bad")) for path in paths)
