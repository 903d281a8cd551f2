"""Bringing a staged venv in line with one set of packages."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.model.errors import FetchError, GpuEnvError
from gpu_env.model.program import Distribution
from gpu_env.model.project import Project
from gpu_env.model.release import Release
from gpu_env.model.request import Choice, Sources, Target
from gpu_env.model.wording import listed
from gpu_env.operations.programs.building import build_variables
from gpu_env.operations.programs.package_set import PackageSet
from gpu_env.operations.programs.project_reading import packages_folder
from gpu_env.packages.installing import Installer, installed_in, is_whole, overwriters, rivals
from gpu_env.packages.large_wheels import WheelCache
from gpu_env.packages.lock_file import place_of
from gpu_env.packages.resolving import allowed_hashes
from gpu_env.packages.solving import Solution
from gpu_env.packages.sources import Builder, examine, stamp_of
from gpu_env.packages.staging import Stage
from gpu_env.packages.venv_state import VenvState, read_state, write_state
from gpu_env.programs.python import PythonEnvironment
from gpu_env.programs.source_trees import SourceTree
from gpu_env.system import venvs
from gpu_env.system.native import places


@dataclass
class VenvUpdater:
    packages: PackageSet
    stage: Stage
    choice: Choice
    target: Target
    sources: Sources

    def __post_init__(self) -> None:
        self._resolver, self._reporter = self.packages.solver.resolver, self.packages.reporter
        cache, uv = packages_folder(), self._resolver.uv
        self.installer = Installer(self._resolver, WheelCache(cache), self.sources, self._reporter)
        hosts = self.packages.hosts
        self._gpus = {gpu.arch for host in hosts for gpu in host.gpus if gpu.arch}
        # Many a setup.py leaves its kernels out where it sees no GPU.
        self._gpus |= {"here"} if any(host.gpus and not host.described for host in hosts) else set()
        built = cache / "built"
        self._builder = Builder(uv, built, self._compiler, sorted(self._gpus), self._reporter)
        self._trees: dict[object, SourceTree | None] = {}

    def install(self, solution: Solution) -> Solution:
        stage, releases = self.stage, dict(solution.releases)
        self._make_venv(solution.platform.python)
        state, present = read_state(stage.path), installed_in(stage.path)
        gone = [name for name in state.packages if name in present and name not in releases]
        if others := [name for name in rivals(present, releases) if name not in gone]:
            self._reporter.note(f"removing {listed(others)}, whose files the new packages share")
        stale = [r for r in releases.values() if not self._is_current(r, solution, present, state)]
        renewed = {release.name for release in stale}
        stale += [
            releases[n]
            for n, cpu in overwriters(releases).items()
            if cpu in renewed and n not in renewed
        ]
        is_moved = state.path not in ("", str(stage.venv))
        if not (stale or gone or others or is_moved):
            return self._as_installed(solution, releases, present)
        stage.begin()
        if is_moved:
            self._reporter.note(
                f"{stage.venv} was made at {state.path}, so its scripts are renewed"
            )
            stage.readdress(state.path, str(stage.venv))
        replaced = [release.name for release in stale if release.name in present]
        self.installer.remove([*gone, *others, *replaced], stage.path)
        # Removing a package takes the files that it shares with another.
        present = installed_in(stage.path) if present else {}
        broken = [name for name in releases if name in present and not is_whole(present[name])]
        self.installer.remove(broken, stage.path)
        stale += [releases[name] for name in broken]
        last = overwriters(releases)
        releases |= self.installer.add([r for r in stale if r.name not in last], stage.path)
        releases |= self.installer.add([r for r in stale if r.name in last], stage.path)
        _check_hashes(releases, solution.project)
        built_for = {name: gpus for name, gpus in state.built_for.items() if name in releases}
        sources = [releases[release.name] for release in stale if release.is_source]
        for release in sorted(sources, key=lambda source: bool(source.direct)):
            tree = self.tree(release)
            built = self._builder.install(release, tree, stage.path)
            del releases[release.name]
            releases[built.name] = built
            if tree and tree.compiles_cuda:
                built_for[built.name] = " ".join(sorted(self._gpus))
        solution = self._as_installed(solution, releases, installed_in(stage.path))
        origins = {name: self._origin(release, solution) for name, release in releases.items()}
        write_state(stage.path, VenvState(state.is_ours, str(stage.venv), origins, built_for))
        return solution

    def _as_installed(
        self, solution: Solution, releases: dict[str, Release], present: Mapping[str, Distribution]
    ) -> Solution:
        """With each file's hash, also where its index states none and it was there already."""
        old = self.packages.old.releases if self.packages.old else {}
        for name, release in releases.items():
            file, before = release.file, old.get(name, release).file
            if file and not file.sha256 and before and before.filename == file.filename:
                file = replace(file, sha256=before.sha256, size=before.size)
            releases[name] = replace(
                release, file=file, version=release.version or present[name].version
            )
        releases |= self.installer.hashed(
            [r for r in releases.values() if r.file and not r.file.sha256]
        )
        return replace(solution, releases=releases)

    def _make_venv(self, python: int) -> None:
        stage, named = self.stage, self.packages.options.python
        is_there = venvs.is_venv(str(stage.path))
        if is_there and not read_state(stage.path).is_ours:
            return
        has_python = is_there and os.path.exists(places.python_of(stage.path))
        if has_python and PythonEnvironment.at(str(stage.path)).minor == python:
            return
        if added := installed_in(stage.path).keys() - read_state(stage.path).packages.keys():
            self._reporter.warn(
                f"{stage.venv} is made anew for Python 3.{python}, without what you had added: "
                f"{listed(sorted(added))}"
            )
        request = sys.executable if python == sys.version_info.minor else f"3.{python}"
        if named:
            request = os.path.abspath(named) if os.path.exists(named) else named

        def make(path: Path) -> None:
            prompt = self.packages.folder.name
            options = ["--python", request, f"--prompt={prompt}", *stage.options]
            done = self._resolver.uv.run(["venv", *options, path])
            if not done.is_good:
                hint = f"install Python 3.{python}, or name its program with --python"
                raise GpuEnvError(f"cannot make {stage.venv}", cause=done.summary, hint=hint)
            write_state(path, VenvState(is_ours=True))

        self._reporter.note(f"making {stage.venv} with Python 3.{python}")
        stage.begin(make)

    def _is_current(
        self,
        release: Release,
        solution: Solution,
        present: Mapping[str, Distribution],
        state: VenvState,
    ) -> bool:
        own, before = present.get(release.name), state.packages.get(release.name)
        if not own or not is_whole(own):
            return False
        if release.name in state.built_for and self._gpus - set(
            state.built_for[release.name].split()
        ):
            return False
        if release.is_source and (before or release.direct):
            is_renewed = (
                self.packages.options.upgrade
                and release.direct
                and self.stage.path == self.stage.venv
            )
            return before == self._origin(release, solution) and not is_renewed
        stated = release.file and release.file.sha256
        return own.version == release.version and (not (before and stated) or before == stated)

    def _origin(self, release: Release, solution: Solution) -> str:
        """What it is installed from. A build also depends on the PyTorch beside it."""
        if release.file and release.file.is_wheel:
            return str(release.file.sha256)
        place = place_of(release.direct, self.packages.folder) if release.direct else str(release)
        if release.direct and os.path.isabs(release.direct.location):
            place = release.direct.location  # An editable one points there.
        torch = solution.releases.get("torch")
        return f"{place} {release.commit or stamp_of(release)} {torch or ''}".strip()

    def tree(self, release: Release) -> SourceTree | None:
        key = release.direct or str(release)
        if key not in self._trees:
            self._trees[key] = examine(self._resolver.uv, release)
        return self._trees[key]

    def _compiler(self, venv: Path) -> Mapping[str, str]:
        return build_variables(venv, self.choice, self.target, self.sources, self._reporter)


def _check_hashes(releases: Mapping[str, Release], project: Project) -> None:
    for release in releases.values():
        allowed = allowed_hashes(release, project)
        if release.file and release.file.sha256 and allowed and release.file.sha256 not in allowed:
            raise FetchError(
                f"{release.file.filename} is not a file that the project pins",
                cause=f"its SHA256 is {release.file.sha256}, which the project's hashes lack",
                hint="nothing was changed; check your index, or lock the project again",
            )
