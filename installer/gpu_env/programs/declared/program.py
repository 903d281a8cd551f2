"""A project's files as a program: each known package stands for the build that would be taken."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpu_env.model.program import Framework, Program
from gpu_env.model.project import Project
from gpu_env.model.wording import listed
from gpu_env.programs import metadata
from gpu_env.programs.code import code_of
from gpu_env.programs.declared.asked import Asked, asked_here
from gpu_env.programs.declared.choice import framework_for, unknown
from gpu_env.programs.declared.conda_program import conda_frameworks, conda_needs, conda_packages
from gpu_env.programs.declared.files import read_project
from gpu_env.programs.declared.releases import cuda_in
from gpu_env.programs.packages.table import package_named


def read_program(path: str, machine: str) -> Program:
    """`path` is a file or a project's folder."""
    project = read_project([Path(path)])
    if project.gpu_extras:
        names = listed(extra.name for extra in project.gpu_extras)
        raise unknown(path, f"that depends on the choice among its extras {names}")
    asked = asked_here(project, machine)
    named = [
        (a.name, Requirement(f"{a.name}[{','.join(a.extras)}]{a.versions}"), True) for a in asked
    ]
    hints = metadata.needs_of_requirements(path, named)
    frameworks = {f.name: f for f in _frameworks(asked, project, path)}
    if project.conda:
        hints += conda_needs(project.conda)
        frameworks = {f.name: f for f in conda_frameworks(project.conda)} | frameworks
    return Program(
        path,
        "requirements",
        hints=tuple(hints),
        frameworks=tuple(frameworks.values()),
        code=tuple(code_of(f) for f in frameworks.values() if f.on_gpu),
        notes=project.notes,
    )


def _frameworks(asked: Sequence[Asked], project: Project, path: str) -> Iterator[Framework]:
    names = {row.name for row in asked}
    in_conda = {package.name for package, _ in conda_packages(project.conda)}
    for row in asked:
        package = package_named(row.name)
        if not package or package.variants:  # With variants, it takes whichever CUDA is there.
            continue
        if row.name in package.companions:
            if not names.isdisjoint(package.projects) or package.name in in_conda:
                continue
            label = "".join(str(s).partition("+")[2] for s in row.versions)
            row = Asked(
                package.projects[0], SpecifierSet(), origin=f"+{label}" if label else row.origin
            )
        by_extra = row.name in package.names and cuda_in(" ".join(row.extras))
        if row.name in package.projects or by_extra:
            yield framework_for(package, row, project, path)
