"""What a row of the package table says that its package needs."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from gpu_env.model.program import Framework, Need, Program
from gpu_env.model.versions import major
from gpu_env.programs.packages.table import packages


def framework_needs(framework: Framework) -> Iterator[Need]:
    if not framework.on_gpu:
        return
    row, title = packages()[framework.name], str(framework.distribution)
    majors = (major(framework.cuda),) if framework.cuda else ()
    for component in row.components:
        yield Need(component, f"{title} is built", majors, package=row.name)
    if cudnn := framework.cudnn:
        source, versions = f"{title} needs cuDNN {cudnn}", SpecifierSet(f">={cudnn}")
        yield Need("cudnn", source, majors, major(cudnn), specifier=versions, package=row.name)


def cpu_only(program: Program) -> list[Framework]:
    """The builds that would run on the CPU, where that is not what their user wants."""
    installed = {distribution.name for distribution in program.distributions}
    return [
        framework
        for framework in program.frameworks
        if framework.on_gpu is False and installed.isdisjoint(packages()[framework.name].cpu_users)
    ]
