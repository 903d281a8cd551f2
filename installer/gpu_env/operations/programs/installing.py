"""`exec` of pip and its like: whether they get a compiler, and what else their builds need.

What the venv's packages lack, or whether they fit, plays no part: an install is how that is cured.
"""

import os
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpu_env.activation.launch import CACHES
from gpu_env.model.errors import FetchError, NoFitError
from gpu_env.model.plan import NO_KIND, Plan
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.wording import listed
from gpu_env.operations.programs.building import Build, Packages, compiler_variables, plan_build
from gpu_env.programs.commands.installers import Installer, parse
from gpu_env.programs.commands.sight import Sight
from gpu_env.programs.source_trees import SourceTree, read_source_tree
from gpu_env.system import machine
from gpu_env.system.commands import run_program
from gpu_env.toolchain.scripts import REBUILD

_FLAG = "--no-build-isolation"
# pip stores this variable's value where the option would store False.
_NO_ISOLATION = {"pip": ("PIP_NO_BUILD_ISOLATION", "0"), "uv": ("UV_NO_BUILD_ISOLATION", "1")}
_ISOLATION_OPTIONS = (_FLAG, f"{_FLAG}-package")
_KEEPS_ISOLATION = ("--build-isolation", "--build-constraint", "--build-constraints", "-b")
_KEEPS_CACHE = ("--cache-dir", "--no-cache-dir", "--no-cache", "-n", "--offline")
_INCLUDES_WHEEL = Requirement("setuptools>=70.1")
_SECONDS = 60


@dataclass(frozen=True)
class Installing:
    sight: Sight
    installer: Installer
    packages: Packages
    trees: dict[str, SourceTree]
    choice: Choice
    lock: Path | None

    @classmethod
    def of(
        cls, sight: Sight, installer: Installer, choice: Choice, lock: Path | None
    ) -> "Installing":
        packages = Packages.of(sight.paths) if installer.installs else Packages()
        trees = {folder: read_source_tree(folder) for folder in installer.trees}
        return cls(sight, installer, packages, trees, choice, lock)

    @property
    def _is_asked_for(self) -> bool:
        choice = self.choice
        names_cuda = choice.kind != Choice.kind or choice.cuda or choice.cudnn
        is_named = names_cuda and not choice.is_from_settings
        return bool(self.lock or is_named or choice.extras or choice.only)

    @property
    def _is_certain(self) -> bool:
        for tree in self.trees.values():
            if tree.compiles_cuda and (self.packages.has_cuda_torch or not tree.builds_with_torch):
                return True
        return bool(self.installer.known_to_compile())

    @property
    def _is_possible(self) -> bool:
        """A folder that compiles nothing may still depend on a package that does."""
        if not self.packages.has_cuda_torch:
            return False
        if self.trees and not self.installer.options.has(["--no-deps"]):
            return True
        with_torch = any(tree.builds_with_torch for tree in self.trees.values())
        return with_torch or self.installer.may_build_others

    def _build(self, target: Target) -> Build | None:
        is_wanted = self._is_asked_for or self._is_certain or self._is_possible
        if not (self.installer.installs and is_wanted):
            return None
        needed = (name for names in self.installer.known_to_compile().values() for name in names)
        extras = () if self.lock else (*self.choice.extras, *needed)
        return plan_build(self.packages, replace(self.choice, extras=extras), target, self.lock)

    def preview(self, target: Target) -> Plan:
        reason = "nothing to download: the command does not seem to compile CUDA code"
        plan = Plan(NO_KIND, "cuda", None, machine.platform(), (), reason=reason)
        warnings = self._about_torch()
        try:
            if build := self._build(target):
                plan = build.plan
        except NoFitError as error:
            if self._is_asked_for:
                raise
            plan = replace(plan, reason="nothing to download: no compiler fits")
            warnings.append(_going_without(error))
        return replace(plan, warnings=(*plan.warnings, *warnings))

    def prepare(
        self, target: Target, sources: Sources, where: Destination, reporter: Reporter
    ) -> tuple[str | None, dict[str, str]]:
        """The compiler's prefix if there is one, and the variables to add."""
        for warning in self._about_torch():
            reporter.warn(warning)
        try:
            if not (build := self._build(target)):
                return None, self._isolation(reporter)
            environment = build.environment(sources, where, reporter)
        except (NoFitError, FetchError) as error:
            if self._is_asked_for or (self._is_certain and isinstance(error, FetchError)):
                raise
            reporter.warn(_going_without(error))
            return None, self._isolation(reporter)
        variables = compiler_variables(environment, self.packages.site_dirs, build.archs)
        variables |= REBUILD | self._isolation(reporter)
        return str(environment.prefix), variables | self._cache(variables, reporter)

    def _about_torch(self) -> list[str]:
        users = listed(folder for folder, tree in self.trees.items() if tree.builds_with_torch)
        torch = self.packages.torch
        if not users:
            return []
        if not torch:
            advice = "install it first; `gpu-env advise torch` names the build"
            return [f"the build of {users} uses PyTorch, which the venv lacks: {advice}"]
        if torch.on_gpu is False and any(tree.compiles_cuda for tree in self.trees.values()):
            return [f"{torch.distribution} has no CUDA, so {users} cannot build its CUDA kernels"]
        for wanted in self.installer.named:
            if canonicalize_name(wanted.name) == "torch" and not self._has(wanted):
                advice = f"install {wanted} first, by itself"
                return [f"{users} would be built for the old {torch.distribution}: {advice}"]
        return []

    def _isolation(self, reporter: Reporter) -> dict[str, str]:
        """It goes off for the whole command, so only where all that it names can build without."""
        installer, torch = self.installer, self.packages.torch
        if not torch or installer.tool not in _NO_ISOLATION or self._has_chosen_isolation:
            return {}
        users = listed(folder for folder, tree in self.trees.items() if tree.builds_with_torch)
        if not users:
            if torch.on_gpu and installer.may_build_others:
                reporter.note(f"if a package compiles against PyTorch, add {_FLAG}")
            return {}
        lines = dict.fromkeys(line for tree in self.trees.values() for line in tree.build_requires)
        if lacking := [line for line in lines if not self._has(parse(line))]:
            step = f"install {listed(lacking)}, and add {_FLAG}"
        elif installer.may_build_others or installer.options.has(_KEEPS_ISOLATION):
            step = f"add {_FLAG}"
        else:
            reporter.note(f"build isolation is off, so that {users} finds {torch.distribution}")
            return dict([_NO_ISOLATION[installer.tool]])
        reporter.warn(f"to build {users} against the venv's {torch.distribution}, {step}")
        return {}

    @property
    def _has_chosen_isolation(self) -> bool:
        variable, _ = _NO_ISOLATION[self.installer.tool]
        return self.installer.options.has(_ISOLATION_OPTIONS) or variable in self.sight.environ

    def _has(self, wanted: Requirement | None) -> bool:
        if wanted is None:
            return False
        name = canonicalize_name(wanted.name)
        if name == "wheel" and self._has(_INCLUDES_WHEEL):
            return True
        if wanted.marker and not wanted.marker.evaluate(self.packages.markers):
            return True
        versions = {package.name: package.version for package in self.packages.distributions}
        return name in versions and wanted.specifier.contains(versions[name], prereleases=True)

    def _cache(self, variables: dict[str, str], reporter: Reporter) -> dict[str, str]:
        """Both tools would reuse a wheel that was built for another PyTorch, or for other GPUs.

        They build a folder that the command names anew each time.
        """
        installer, torch, environ = self.installer, self.packages.torch, self.sight.environ
        if not (torch and installer.may_build_others and self._has_chosen_isolation):
            return {}
        if installer.options.has(_KEEPS_CACHE) or "UV_OFFLINE" in environ:
            return {}
        ask = [*installer.start, "cache", "dir"]
        asked = run_program(ask, _SECONDS, env=environ | {"NO_COLOR": "1"}, cwd=self.sight.folder)
        if asked.code != 0 or "UV_NO_CACHE" in environ:  # pip fails where its cache is off.
            return {}
        targets = {name: environ.get(name) or value for name, value in variables.items()}
        key = [torch.cuda, *(targets[name] for name in targets if "ARCH" in name)]
        name = f"torch-{torch.distribution.version}-{sha256(ascii(key).encode()).hexdigest()[:8]}"
        folder = os.path.join(self.sight.absolute(asked.out.strip()), "gpu-env", name)
        reporter.note(f"wheels for this PyTorch and these GPUs have their own cache, in {folder}")
        return {CACHES[installer.tool]: folder}


def _going_without(error: NoFitError | FetchError) -> str:
    return f"a package that compiles CUDA gets no nvcc from gpu-env: {error.message}; {error.cause}"
