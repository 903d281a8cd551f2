"""The compiler that goes with a venv, and the variables under which its extensions build."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.launch import BUILD_PATHS, environ_for
from gpu_env.catalog.kinds import load_catalog
from gpu_env.compat import COMPAT
from gpu_env.host.targets import describe
from gpu_env.model.environment import Environment
from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.plan import Plan
from gpu_env.model.program import Distribution, Framework
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.requirements import ANYTHING
from gpu_env.model.versions import leading_numbers, major
from gpu_env.operations.plan import announce, choose_plan, naming_its_manifest
from gpu_env.operations.programs.library_links import links_folder
from gpu_env.operations.programs.workload import Workload
from gpu_env.prefix.startup._gpu_env.links import folder_of_links
from gpu_env.programs.loader.paths import read_loader_paths
from gpu_env.programs.packages.installed import frameworks_among
from gpu_env.programs.python import PythonEnvironment
from gpu_env.resolver import fit
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.options import AUTO, compiler_kind, find_kind
from gpu_env.system.native import places
from gpu_env.toolchain.gpu_targets import gpu_targets, target_variables
from gpu_env.toolchain.libstdcxx import link_variables
from gpu_env.toolchain.planning import plan_with_toolchain
from gpu_env.toolchain.scripts import REBUILD
from gpu_env.toolchain.venv_files import wheel_files
from gpu_env.vendors.nvidia.components import component_of

_TORCH_INCLUDES = {
    "cublas": "cublas_v2.h",
    "curand": "curand_kernel.h",
    "cusolver": "cusolverDn.h",
    "cusparse": "cusparse.h",
}
_OLDEST_GCC_FOR_TORCH = 9  # c10/util/C++17.h refuses an older one.


@dataclass(frozen=True)
class Packages:
    """What a Python can import. Only metadata is read, so a broken venv is no obstacle."""

    site_dirs: tuple[str, ...] = ()
    distributions: tuple[Distribution, ...] = ()
    frameworks: tuple[Framework, ...] = ()

    @classmethod
    def of(cls, folders: Sequence[str]) -> "Packages":
        found = [PythonEnvironment.at(os.path.realpath(folder)) for folder in folders]
        # Of two with one name, the later is taken, and Python imports the earlier.
        distributions = [
            distribution for venv in reversed(found) for distribution in venv.distributions()
        ]
        site_dirs = tuple(site_dir for venv in found for site_dir in venv.site_dirs)
        return cls(site_dirs, tuple(distributions), tuple(frameworks_among(distributions)))

    @property
    def torch(self) -> Framework | None:
        return next((found for found in self.frameworks if found.name == "torch"), None)

    @property
    def has_cuda_torch(self) -> bool:
        return bool(self.torch and self.torch.on_gpu)

    @property
    def markers(self) -> dict[str, str]:
        """Those in which its Python may differ from ours."""
        if not (minor := PythonEnvironment(None, self.site_dirs).minor):
            return {}
        return {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}

    def cuda(self) -> tuple[str, str] | None:
        """A release or only a major, and the package that has it."""
        found = [(self.torch.cuda, self.torch.distribution)] if self.torch else []
        for package in self.distributions:
            release = leading_numbers(package.version)[:2]
            if package.name.startswith("nvidia-") and component_of(package.name) == "runtime":
                found.append((".".join(map(str, release)), package))
        found += [(framework.cuda, framework.distribution) for framework in self.frameworks]
        return next(((cuda, str(package)) for cuda, package in found if cuda), None)


@dataclass(frozen=True)
class Build:
    """A compiler, and what it is to build for."""

    plan: Plan
    packages: Packages
    workload: Workload
    """Its hosts lack the driver and the GPUs, which a compiler does not need."""
    archs: tuple[str, ...]

    def environment(self, sources: Sources, where: Destination, reporter: Reporter) -> Environment:
        """Never a larger one, whose headers would come before the venv's."""
        announce(self.plan, reporter)
        is_placed = where.name or where.prefix
        if not is_placed and (found := self.workload.serving_environment(exactly=self.plan)):
            return found
        sources = replace(
            sources, programs=(*sources.programs, *map(Path, self.packages.site_dirs))
        )
        return self.workload.install(self.plan, "build", sources, where, reporter)


def build_variables(
    venv: Path, choice: Choice, target: Target, sources: Sources, reporter: Reporter
) -> dict[str, str]:
    """The whole environ for a build in this venv. It serves until this process ends."""
    build = plan_build(Packages.of([str(venv)]), choice, target)
    environment = build.environment(sources, Destination(), reporter)
    place = tempfile.mkdtemp(prefix="gpu-env-build-")  # The venv may be about to move.
    atexit.register(shutil.rmtree, place, ignore_errors=True)
    variables = compiler_variables(environment, build.packages.site_dirs, build.archs, place)
    return environ_for(str(environment.prefix), [places.python_of(venv)], None, variables | REBUILD)


def compiler_variables(
    environment: Environment,
    site_dirs: Sequence[str],
    archs: Sequence[str],
    place: str | None = None,
) -> dict[str, str]:
    """Those that activation leaves out, since they depend on the venv and on the GPUs."""
    files = wheel_files(site_dirs, major(environment.plan.cuda or "0"))
    links = {
        name: path
        for name, path in files.items()
        if not any((environment.prefix / part / name).exists() for part in ("include", "lib"))
    }
    folder = folder_of_links(links, place) if place else links_folder(links)
    variables = target_variables(archs) | link_variables(environment.plan, read_loader_paths({}))
    return variables | (dict.fromkeys(BUILD_PATHS, folder) if folder else {})


def plan_build(
    packages: Packages, choice: Choice, target: Target, lock: Path | None = None
) -> Build:
    """A driver or a GPU that does not fit is only a warning, since the build can still succeed."""
    catalog, hosts = load_catalog(choice.manifests), describe(target)
    builders = [replace(host, driver=None, cuda=None, gpus=()) for host in hosts]
    if lock:
        plan = choose_plan(choice, target, lock, Reporter())
    else:
        kind = _kind(packages, catalog, hosts, choice)
        choice = replace(choice, kind=kind, only=_components(packages, catalog, kind, choice))
        choice = replace(choice, extras=())
        plan = plan_with_toolchain(
            lambda wanted: replace(resolve(catalog, builders, wanted, ANYTHING), warnings=()),
            catalog,
            builders,
            choice,
            oldest_gcc=_OLDEST_GCC_FOR_TORCH if packages.torch else 0,
        )
        plan = naming_its_manifest(plan, choice)
    plan = _explained(plan, packages, hosts)
    archs, warnings = gpu_targets(catalog[plan.kind], hosts) if plan.kind in catalog else ((), [])
    if os.environ.get("TORCH_CUDA_ARCH_LIST") or os.environ.get("CUDAARCHS"):
        warnings = []
    plan = replace(plan, warnings=(*plan.warnings, *warnings))
    return Build(plan, packages, Workload([], ANYTHING, ANYTHING, choice, catalog, builders), archs)


def _kind(packages: Packages, catalog: Catalog, hosts: Sequence[Host], choice: Choice) -> str:
    if choice.kind.strip().lower() != AUTO:
        return find_kind(catalog, choice.kind).kind
    cuda, _ = packages.cuda() or ("", "")
    if "." in cuda and choice.cuda in (None, str(major(cuda))):
        if not (kind := compiler_kind(catalog, cuda)):
            raise NoFitError(
                f"cannot build for CUDA {cuda}",
                cause=f"no kind has a compiler for CUDA {major(cuda)}",
                hint="`gpu-env advise` names other builds of the packages",
            )
        return kind.kind
    wanted = Choice(only=("compiler",), cuda=choice.cuda or cuda or None)
    return resolve(catalog, hosts, wanted, ANYTHING).kind


def _components(packages: Packages, catalog: Catalog, kind: str, choice: Choice) -> tuple[str, ...]:
    manifest = catalog[kind]
    names = ["compiler", *(name.lower() for name in (*choice.only, *choice.extras))]
    if packages.has_cuda_torch:
        held = wheel_files(packages.site_dirs, major(manifest.cuda or "0"))
        names += [name for name, header in _TORCH_INCLUDES.items() if header not in held]
    return tuple(name for name in dict.fromkeys(names) if name != COMPAT)


def _explained(plan: Plan, packages: Packages, hosts: Sequence[Host]) -> Plan:
    if not (plan.cuda and plan.wheel("compiler")):
        cause = f"this {plan.kind} has no compiler"
        raise NoFitError("cannot build", cause=cause, hint="write the lock `--with compiler`")
    reason, warnings = f"builds get nvcc {plan.cuda}", list(plan.warnings)
    cuda, owner = packages.cuda() or (None, "")
    if cuda in (plan.cuda, str(major(plan.cuda))):
        reason += f", to match {owner}"
    elif cuda and packages.has_cuda_torch and major(cuda) != major(plan.cuda):
        raise NoFitError(
            f"cannot build with nvcc {plan.cuda}",
            cause=f"{owner} is built for CUDA {cuda}, and refuses an nvcc of another major",
            hint="leave out --kind, --cuda and --lock, and the settings of those names",
        )
    elif cuda:
        warnings.append(f"{owner} is built for CUDA {cuda}, but nvcc is {plan.cuda}")
    for host in hosts:
        if misfit := fit.misfit(plan, replace(host, gpus=())):
            warnings.append(f"what is built will not run on {host.label}: {misfit}")
    return replace(plan, reason=reason, warnings=tuple(warnings), rejected=())
