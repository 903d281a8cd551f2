"""The part of an environment that some programs need."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.compat import COMPAT
from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Requirements
from gpu_env.model.steps import lead, ours
from gpu_env.model.wording import listed
from gpu_env.prefix import layout
from gpu_env.programs.elf import Elf
from gpu_env.programs.files import Files
from gpu_env.programs.inspection import inspect_all
from gpu_env.programs.requirements import requirements_of
from gpu_env.resolver.options import with_options
from gpu_env.resolver.verdict import unmet
from gpu_env.store.members import link_destination
from gpu_env.system.prefixes import generation_of
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import COMPONENTS, WITH_LIBRARIES


def for_programs(environment: Environment, paths: Sequence[Path]) -> Environment:
    """With the libraries that they load, and the tools and headers only where they compile."""
    required = requirements_of(inspect_all(paths, linked=False))
    _check(environment, required, paths)
    tools = {name for name in required.components if name not in WITH_LIBRARIES or name == "nvcc"}
    libraries = _closure(environment, _starts(environment, required))
    whole = {COMPAT, *tools}
    used = {environment.owners[path] for path in libraries} | whole
    plan = environment.plan
    wheels = tuple(wheel for wheel in plan.wheels if wheel.component in used)
    licences = tuple(f"licenses/{wheel.name}/" for wheel in wheels)
    owners = {
        path: owner
        for path, owner in environment.owners.items()
        if path in libraries
        or owner in whole
        or (owner in used and path.startswith((*licences, *(["include/"] if tools else []))))
    }
    plan = replace(plan, wheels=wheels, aliases={**plan.aliases, **required.aliases})
    ends = {path: link_destination(path, target) for path, target in environment.links.items()}
    carried = {
        path: end for path, end in ends.items() if end and _real(environment, path) in owners
    }
    return replace(
        environment,
        plan=plan,
        files={path: environment.files[path] for path in owners},
        owners=owners,
        links=layout.links(plan, owners, carried),
    )


def _check(environment: Environment, required: Requirements, paths: Sequence[Path]) -> None:
    programs = listed(map(str, paths))
    if not required.components:
        raise InputError(
            "there is nothing to export",
            cause=f"{programs} lacks no library of CUDA or cuDNN",
            hint="leave out --for-binary to export the whole environment",
        )
    # It is for another machine, so this one need not fit it.
    if reasons := unmet(
        environment.plan, with_options(load_catalog(), Choice(), required), hosts=[]
    ):
        options = [word for path in paths for word in ("--for-binary", str(path))]
        raise NoFitError(
            f"{environment.name} does not serve {programs}",
            cause=reasons[0],
            hint=lead("name another with --env, or first", ours("install", *options)),
        )


def _starts(environment: Environment, required: Requirements) -> list[str]:
    """Where only the package table names a component, any of its libraries may be opened."""
    named = {library.component for library in map(sonames.parse, required.libraries) if library}
    return [
        *required.libraries,
        *(
            posixpath.basename(path)
            for path, owner in environment.owners.items()
            if owner in required.components - named and sonames.parse(path) and ".alt." not in path
        ),
    ]


def _closure(environment: Environment, names: list[str]) -> set[str]:
    """What these link, what their strings say that they may open, and all the parts of cuDNN."""
    files, generation = Files(), generation_of(environment.prefix)
    kept: set[str] = set()
    while names:
        path = _real(environment, f"lib/{names.pop()}")
        if not path or path in kept or path not in environment.owners:
            continue
        kept.add(path)
        if isinstance(elf := files.elf(file := f"{generation}/{path}"), Elf):
            names += [*elf.needed, *files.strings(file)]
        library = sonames.parse(path)
        if library and library.stem in COMPONENTS[library.component].opens_parts:
            parts = (
                part for part, owner in environment.owners.items() if owner == library.component
            )
            names += map(posixpath.basename, filter(sonames.parse, parts))
    return kept


def _real(environment: Environment, path: str) -> str | None:
    """The file that a path leads to."""
    for _ in environment.links:
        if path not in environment.links:
            break
        path = link_destination(path, environment.links[path]) or ""
    return path if path in environment.files else None
