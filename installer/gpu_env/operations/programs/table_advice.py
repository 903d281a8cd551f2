"""`advise` where no index is asked: offline, for conda's packages, and for R's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from gpu_env.catalog.kinds import load_catalog
from gpu_env.fetch import urls
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.project import Project
from gpu_env.model.request import TORCH_INDEX
from gpu_env.operations.programs.advice_record import Advised
from gpu_env.packages import table
from gpu_env.packages.commands import INSTALLERS
from gpu_env.packages.pins import UNPROVEN, Pin
from gpu_env.packages.platforms import Platform
from gpu_env.packages.resolving import applying, locked_versions, name_of
from gpu_env.packages.sources import title_of
from gpu_env.packages.torch_builds import amd_archs, rocm_builds
from gpu_env.programs.declared.releases import cuda_in
from gpu_env.programs.packages.table import package_named
from gpu_env.resolver import advice
from gpu_env.resolver.conda_advice import advise_conda, cuda_range, kept_on_cpu


def is_for_table(project: Project) -> bool:
    """Whether it names a package that no Python index has."""
    rows = (package_named(name_of(declared)) for declared in project.requirements)
    return any(row and row.command for row in rows)


def from_table(
    project: Project,
    short: Sequence[str],
    catalog: Catalog,
    hosts: Sequence[Host],
    python: int | None,
    torch_index: str | None,
) -> Advised:
    wanted = _wanted(project, short, Platform.of(hosts, python or 0))
    found = advice.advise(catalog, hosts, wanted, python, torch_index)
    if amd_archs(hosts) and torch_index:
        url = f"{torch_index}/{rocm_builds(hosts)[0]}"
        of_torch = (package_named(own.name) is package_named("torch") for own in found)
        found = [
            replace(own, index_url=url, reason=f"the ROCm build; {UNPROVEN}") if is_so else own
            for own, is_so in zip(found, list(of_torch), strict=True)
        ]
    unjudged = dict.fromkeys(advice.unjudged(wanted, hosts), "not in the built-in table")
    unjudged |= {title_of(d): "it was not read" for d in project.direct if not d.flattened}
    for index in project.indexes:
        if not (index.url.startswith(TORCH_INDEX) or "//pypi.org/" in index.url):
            why = f"this index of {index.file.name} was not read, and may hold other builds"
            unjudged[urls.shown(index.url)] = why
    return Advised(
        [_pin(own) for own in found if own.cuda or own.index_url],
        {tool: advice.commands(found, installer) for tool, installer in INSTALLERS.items()},
        unjudged=unjudged,
        python=python,
        hosts=hosts,
    )


def _wanted(project: Project, short: Sequence[str], platform: Platform) -> list[Requirement]:
    """With the project's constraints and lock, and the build that its index for PyTorch names."""
    locked = locked_versions(project, platform)
    general = [index.url for index in project.indexes if index.role != "explicit"]
    wanted = []
    for declared in applying(project, platform):
        name, row = name_of(declared), package_named(name_of(declared))
        requirement = Requirement(str(declared.requirement).partition(";")[0])
        if name in short and name in table.names("cpu-namesakes") and row:
            requirement.name = row.projects[0]
        for bound in (c for c in project.constraints if c.name.lower() == name):
            requirement.specifier &= bound.specifier
        if name in locked and locked[name] in requirement.specifier:
            requirement = Requirement(f"{name}[{','.join(requirement.extras)}]=={locked[name]}")
        cuda = next(filter(None, map(cuda_in, [declared.index] if declared.index else general)), "")
        is_pinned = [bound.operator for bound in requirement.specifier] == ["=="]
        if (
            name == "torch"
            and is_pinned
            and "." in cuda
            and not re.search("[+*]", str(requirement))
        ):
            requirement = Requirement(f"{requirement}+cu{cuda.replace('.', '')}")
        wanted.append(requirement)
    return wanted


def has_cuda_from_conda(project: Project) -> bool:
    """Otherwise conda only supplies a Python for pip's packages."""
    specs = project.conda.specs if project.conda else ()
    return any(re.search(r"cuda|cudnn|torch|tensorflow|jax|cupy", spec) for spec in specs)


def for_conda(project: Project, catalog: Catalog, hosts: Sequence[Host]) -> Advised:
    assert project.conda
    why = "pip installs it beside conda's packages"
    unjudged = dict.fromkeys(map(name_of, project.requirements), why)
    if name := kept_on_cpu(project.conda):
        unjudged["pytorch"] = f"{name} keeps it on the CPU; take that out to use the GPU"
    return Advised(
        [_pin(own) for own in advise_conda(catalog, hosts, project.conda)],
        unjudged=unjudged,
        hosts=hosts,
        is_for_conda=True,
    )


def conda_settings(hosts: Sequence[Host]) -> str:
    oldest, too_new = cuda_range(load_catalog(), hosts)
    return f"dependencies:\n  - cuda-version>={oldest},<{too_new}\n"


def _pin(own: advice.Advice) -> Pin:
    return Pin(own.name, own.requirement, own.index_url, own.cuda, own.reason)
