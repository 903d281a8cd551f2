"""What conda's specs say about a program."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from gpu_env.model.program import Distribution, Framework, Need
from gpu_env.model.project import CondaNeeds
from gpu_env.model.versions import leading_numbers, major
from gpu_env.programs import metadata
from gpu_env.programs.declared.asked import Asked
from gpu_env.programs.declared.choice import by_neighbours, pinned, unknown
from gpu_env.programs.declared.conda_specs import spec_of
from gpu_env.programs.declared.releases import is_without_cuda
from gpu_env.programs.packages.table import Package, package_named


def conda_packages(needs: CondaNeeds | None) -> Iterator[tuple[Package, Asked]]:
    """The frameworks among them. Those that are as often meant for the CPU are left out."""
    for spec in map(spec_of, needs.specs if needs else ()):
        name = spec.name.removesuffix("-gpu").removesuffix("-cpu")
        package = package_named(name)
        if (
            package
            and name not in package.companions
            and not (package.follows or package.cuda_from)
        ):
            is_cpu = spec.name.endswith("-cpu") or "cpu" in spec.build
            if name not in package.cpu_projects or "cuda" in spec.build:
                versions = spec.versions or SpecifierSet()
                yield package, Asked(spec.name, versions, origin="+cpu" if is_cpu else "")


def conda_frameworks(needs: CondaNeeds) -> Iterator[Framework]:
    """conda's builds are not PyPI's, so only the file can tell their CUDA."""
    is_cpu_only = any(spec_of(text).name == "cpuonly" for text in needs.specs)
    for package, row in conda_packages(needs):
        if is_cpu_only or is_without_cuda(row.origin):
            yield Framework(package.name, Distribution(row.name, pinned(row) or ""), False)
        elif cuda := _conda_cuda(needs):
            yield replace(by_neighbours(package, row, cuda, str(needs.file)), brings_wheels=True)
        else:
            raise unknown(str(needs.file), f"it leaves the CUDA of {row.name} to conda")


def _conda_cuda(needs: CondaNeeds) -> str | None:
    system = leading_numbers(needs.system_cuda or "")
    return needs.cuda or (str(system[0]) if system else None)


def conda_needs(needs: CondaNeeds) -> list[Need]:
    cuda = _conda_cuda(needs)
    if not cuda:
        return []
    majors, source = (major(cuda),), f"{needs.file} asks for CUDA {cuda}"
    versions = SpecifierSet(f">={cuda},=={majors[0]}.*" if "." in cuda else "")
    found = [Need("runtime", source, majors, project=metadata.TOOLKIT, specifier=versions)]
    for spec in map(spec_of, needs.specs):
        if spec.name == "cudnn":
            least = metadata.lower_bound(spec.versions or SpecifierSet())
            source = f"{needs.file} asks for cuDNN {least or ''}".strip()
            found.append(Need("cudnn", source, majors, least.major if least else None))
    return found
